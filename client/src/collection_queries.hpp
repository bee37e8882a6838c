// What the reads of collections ask, of the segment or else of the daemon. Each query has:
//
//   kType, kCommand       the key's type, and the Redis command that asks the same
//   read(visit, head)     fills in the results, from what may be garbage
//   list(words)           adds the command's words after the key
//   take(reply)           fills in the results from the command's reply
//   on_absent_key()       likewise
//   status()              of the results
#pragma once

#include <charconv>

#include "client/src/commands.hpp"
#include "client/src/string_table.hpp"
#include "shm/collection_queries.hpp"

namespace larder::client {

inline std::string_view bytes_in(const larder_reply* reply) {
  size_t size = 0;
  const char* bytes = larder_reply_bytes(reply, &size);
  return {bytes, size};
}

struct FieldQuery {
  static constexpr shm::Type kType = shm::Type::kHash;
  static constexpr std::string_view kCommand = "hget";

  void read(shm::BucketVisit& visit, const shm::ItemView& head) {
    size = shm::read_field(visit, head, name, buffer);
  }
  void list(WordList& words) const { words.add(name.data(), name.size()); }
  void take(const larder_reply& reply) {
    size = reply.type == LARDER_REPLY_STRING ? bytes_in(&reply).size() : shm::kNoField;
    if (status() == Status::kOk) bytes_in(&reply).copy(buffer.data(), buffer.size());
  }
  void on_absent_key() { size = shm::kNoField; }
  Status status() const {
    if (size == shm::kNoField) return Status::kMiss;
    return size > buffer.size() ? Status::kBufferTooSmall : Status::kOk;
  }

  std::string_view name;
  std::span<char> buffer;
  size_t size = shm::kNoField;
};

// Each read's key is a field's name.
struct FieldsQuery {
  static constexpr shm::Type kType = shm::Type::kHash;
  static constexpr std::string_view kCommand = "hmget";

  void read(shm::BucketVisit& visit, const shm::ItemView& head) {
    answer_each([&](FieldQuery& one, size_t /*index*/) { one.read(visit, head); });
  }
  void list(WordList& words) const {
    for (const larder_read& field : fields) words.add(field.key, field.key_len);
  }
  void take(const larder_reply& reply) {
    answer_each([&](FieldQuery& one, size_t index) {
      if (const larder_reply* element = larder_reply_element(&reply, index)) one.take(*element);
    });
  }
  void on_absent_key() {
    answer_each([](FieldQuery& /*one*/, size_t /*index*/) {});
  }
  Status status() const { return all_fit ? Status::kOk : Status::kBufferTooSmall; }

  template <class Answer>
  void answer_each(Answer answer) {
    all_fit = true;
    for (size_t index = 0; index < fields.size(); ++index) {
      larder_read& field = fields[index];
      FieldQuery one{bytes_at(field.key, field.key_len),
                     {static_cast<char*>(field.buf), field.cap}};
      answer(one, index);
      field.len = one.size == shm::kNoField ? 0 : one.size;
      field.status = static_cast<larder_status>(one.status());
      all_fit &= field.status != LARDER_BUFFER_TOO_SMALL;
    }
  }

  std::span<larder_read> fields;
  bool all_fit = true;
};

struct MembershipQuery {
  static constexpr shm::Type kType = shm::Type::kSet;
  static constexpr std::string_view kCommand = "sismember";

  void read(shm::BucketVisit& visit, const shm::ItemView& head) {
    present = shm::has_member(visit, head, member);
  }
  void list(WordList& words) const { words.add(member.data(), member.size()); }
  void take(const larder_reply& reply) { present = larder_reply_integer(&reply) != 0; }
  void on_absent_key() { present = false; }
  Status status() const { return present ? Status::kOk : Status::kMiss; }

  std::string_view member;
  bool present = false;
};

struct ScoreQuery {
  static constexpr shm::Type kType = shm::Type::kSortedSet;
  static constexpr std::string_view kCommand = "zscore";

  void read(shm::BucketVisit& visit, const shm::ItemView& head) {
    score = shm::read_score(visit, head, member);
  }
  void list(WordList& words) const { words.add(member.data(), member.size()); }
  void take(const larder_reply& reply) {
    const std::string_view digits = bytes_in(&reply);
    score.reset();
    // Unlike strtod(), this does not heed the program's locale.
    if (!digits.empty()) std::from_chars(digits.begin(), digits.end(), score.emplace());
  }
  void on_absent_key() { score.reset(); }
  Status status() const { return score ? Status::kOk : Status::kMiss; }

  std::string_view member;
  std::optional<double> score{};
};

template <shm::Type kWholeType>
struct WholeQuery {
  static constexpr shm::Type kType = kWholeType;
  static constexpr std::string_view kCommand = kType == shm::Type::kHash ? "hgetall" : "smembers";

  void read(shm::BucketVisit& visit, const shm::ItemView& head) {
    shm::read_whole(
        visit, head, [&](size_t strings) { table.start(strings); },
        [&](size_t size) { return table.place(size); });
  }
  void list(WordList& /*words*/) const {}
  void take(const larder_reply& reply) {
    table.start(larder_reply_count(&reply));
    for (size_t i = 0; i < larder_reply_count(&reply); ++i) {
      const std::string_view bytes = bytes_in(larder_reply_element(&reply, i));
      if (char* const out = table.place(bytes.size())) bytes.copy(out, bytes.size());
    }
  }
  void on_absent_key() { table.start(0); }
  Status status() const {
    if (table.strings() == 0) return Status::kMiss;
    return table.fits() ? Status::kOk : Status::kBufferTooSmall;
  }

  StringTable table;
};

}  // namespace larder::client
