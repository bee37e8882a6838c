// Reads keys of any type from a server that goes on serving, and gives them out as entries.
// Export reads from Larder in this way, and import --from reads from Redis.
#pragma once

#include <functional>

#include "client/cli/entry.hpp"
#include "client/cli/left_out.hpp"

namespace larder::cli {

// The answer to one GET, LRANGE or step of a scan, with the key's deadline.
struct Piece {
  enum State { kRead, kGone, kOtherType, kReplyTooLarge, kHasFieldTtls };

  State state = kRead;
  std::string cursor = "0";
  std::vector<std::string> strings{};
  int64_t deadline_ms = LARDER_NO_TTL;

  // Applies HPTTL's `count` answers about a hash's fields. ttl_of(i) gives the answer for field i.
  template <class TtlOf>
  void note_field_ttls(size_t count, TtlOf ttl_of) {
    // -2 is a field that has gone since it was read, as it would if its TTL had just ended.
    std::vector<std::string> kept;
    for (size_t i = 0; i < count && 2 * i < strings.size(); ++i) {
      const int64_t ttl = ttl_of(i);
      if (ttl >= 0) state = kHasFieldTtls;
      if (ttl != -1) continue;
      kept.push_back(std::move(strings[2 * i]));
      kept.push_back(std::move(strings[2 * i + 1]));
    }
    strings = std::move(kept);
  }
};

// A command's words. The second is the key.
using Request = std::vector<std::string>;

class KeySource {
 public:
  virtual ~KeySource() = default;
  // As TYPE gives it.
  virtual Outcome read_type(const std::string& key, std::string& name) = 0;
  // About how long a collection's members are. It only sizes the first piece, so a guess will do.
  virtual size_t guess_member_bytes(const std::string& /*key*/, Type /*type*/) { return 1; }
  virtual Outcome read(Type type, const Request& request, Piece& piece) = 0;
};

// What is known of a key before it is read. The type may turn out to be wrong.
struct SourceKey {
  std::string name;
  Type type = Type::kString;
  size_t member_bytes = 1;  // an estimate, used to keep a piece of long members small
};

class KeyCopier {
 public:
  using Sink = std::function<Outcome(Entry)>;

  KeyCopier(KeySource& source, int database, Sink sink, LeftOut& left_out)
      : source_(source), database_(database), sink_(std::move(sink)), left_out_(left_out) {}

  // The request with which copy() would begin. A caller that pipelines may send it in advance, and
  // pass the answer to copy() as `first`.
  static Request first_request(const SourceKey& key);
  // A key that is gone is no failure, and nor is one that is left out.
  Outcome copy(SourceKey key, std::optional<Piece> first = std::nullopt);

 private:
  enum class Ending { kWhole, kGone, kOtherType, kShifted, kTooLarge, kHasFieldTtls };

  Outcome read_pieces(SourceKey& key, int shifts, std::optional<Piece> first, Ending& ending);
  Outcome add_members(std::vector<std::string>& strings, size_t first);
  Outcome emit(Entry::Sequel sequel);

  KeySource& source_;
  int database_;
  Sink sink_;
  LeftOut& left_out_;
  // The part being filled. It is held back until it is known whether another part follows.
  Entry part_;
  size_t part_bytes_ = 0;
};

}  // namespace larder::cli
