// Putting the members of collections into replies.
#pragma once

#include "daemon/commands/collection_keys.hpp"

namespace larder::commands {

// Writes members, each as its name or as a list's element. With `with_values` a hash's value or a
// sorted set's score follows it.
struct MemberWriter {
  reply::Writer& out;
  Type type;
  bool with_values = false;

  // Starts an array, whose elements in RESP3 are pairs if there are values.
  void begin(size_t members) const { with_values ? out.pairs(members) : out.array(members); }
  // These three return whether the reply has room for more. operator() writes one element of the
  // array that begin() started.
  bool operator()(const Member& member) const;
  bool write_unpaired(const Member& member) const;
  bool write_value(const Member& member) const;

  // A whole array.
  void write_range(const Collection& collection, Positions positions, Direction direction) const;
};

void write_score(reply::Writer& out, double score);

// Whether Redis would keep this as an intset, and so give its members in rising order.
bool is_integer_set(const Collection& collection);
// Visits every member, in the order that programs may have come to expect of Redis.
void for_each_as_redis(const Collection& collection, const Collection::Visit& visit);
void write_set(reply::Writer& out, const Collection& set);

// Copies of members for a reply that cannot be written yet, because their number must be sent
// first, or because a commit must come first.
class MemberCopies {
 public:
  // False once they would not fit in a reply. It then takes no more.
  bool add(const Member& member);
  // Replies with the error unless they fit.
  bool fit_in_reply(Call& call) const;
  size_t size() const { return size_; }
  size_t reply_size() const { return reply_size_; }
  void for_each(const Collection::Visit& visit) const;

 private:
  std::string bytes_;
  size_t size_ = 0;
  size_t reply_size_ = 0;
};

}  // namespace larder::commands
