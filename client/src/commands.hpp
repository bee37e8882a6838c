// Sending a Redis command, and taking its reply.
#pragma once

#include <initializer_list>
#include <span>

#include "client/src/arguments.hpp"
#include "client/src/reply.hpp"

namespace larder::client {

using CommandWords = std::span<const larder_bytes>;

// For a field's name, or a member.
inline Status check_member(const void* member, size_t size) {
  if (size > LARDER_MAX_MEMBER_SIZE) [[unlikely]] {
    return fail(Status::kTooLarge, {"a field's name or a member is longer than 64 KiB; use a hash "
                                    "of it"});
  }
  return is_null(member, size) ? null_argument() : Status::kOk;
}

// A command's words, as a kCommand lists them. Once a word or their sum is over its limit, status()
// says so, and no more is added.
class WordList {
 public:
  WordList(std::initializer_list<std::string_view> first_words);

  void add(const void* word, size_t size);
  void add_key(const void* key, size_t size) { add_checked(check_key(key, size), key, size); }
  void add_member(const void* name, size_t size) {
    add_checked(check_member(name, size), name, size);
  }
  // Calls add_one(element) for each, unless they are too many to be words of one command.
  template <class Element, class AddOne>
  void add_each(const Element* elements, size_t count, AddOne add_one) {
    if (status_ == Status::kOk) status_ = check_array(elements, count);
    for (size_t i = 0; i < count && status_ == Status::kOk; ++i) add_one(elements[i]);
  }

  Status status() const { return status_; }
  std::string_view bytes() const { return bytes_; }

 private:
  void add_checked(Status checked, const void* word, size_t size) {
    if (status_ == Status::kOk) status_ = checked;
    add(word, size);
  }
  Status check_array(const void* elements, size_t count) const;

  std::string bytes_;
  size_t count_ = 0;
  Status status_ = Status::kOk;
};

struct CommandTerms {
  shm::Features needs = shm::kCollections;
  uint8_t flags = 0;
  bool only_reads = false;  // so it may be sent again after a crash
};

// `reply` may be null, and must be for a post. Otherwise it is set if the status is OK.
Status run_command(larder_client* client, const WordList& words, CommandTerms terms,
                   std::unique_ptr<WholeReply>* reply);

}  // namespace larder::client
