// The members in a collection's record. Each begins with a varint (LEB128) that holds a size and,
// in its lowest bit, whether the member is removed. A removal has only what names the member.
//
//   hash         2 × name's size + removed, name; varint 2 × value's size + is new, value
//   set          2 × name's size + removed, name
//   sorted set   2 × name's size + removed, name; the score as a double
//   list         4 × value's size + 2 × has a number + removed; its number in 8 bytes; value
//
// If a list's element is stored without a number, its number is the previous one plus kNumberStep.
#pragma once

#include <string>

#include "disk/format.hpp"

namespace larder::disk {

inline constexpr uint64_t kNumberStep = uint64_t{1} << 16;
inline constexpr uint64_t kNumberBeforeRecord = uint64_t{1} << 63;

struct Member {
  std::string_view name{};
  std::string_view value{};  // a hash's value, or a list's element
  uint64_t number = 0;       // a list's number, or shm::order_of_score() of a sorted set's score
  bool removes = false;
  bool is_new = false;  // an edit has added this field to a hash, and so put it last in the order
};

// Appends one collection's record to a frame.
class MemberWriter {
 public:
  // `record.value` must be empty: the members that are added become the value.
  MemberWriter(std::string& frame, const Record& record);

  void add(const Member& member);
  // Completes the record, which then ends where the frame does.
  void finish();

 private:
  void add_varint(uint64_t number);

  std::string& frame_;
  shm::Type type_;
  size_t header_offset_;
  size_t value_offset_;
  uint64_t last_number_ = kNumberBeforeRecord;
};

// Goes through the members of a record, and trusts none of them.
class MemberReader {
 public:
  explicit MemberReader(const Record& record) : type_(record.type), rest_(record.value) {}

  // False at the end, or at a member that is malformed.
  bool next(Member& member);
  bool is_malformed() const { return is_malformed_; }

 private:
  uint64_t take_varint();
  std::string_view take_bytes(uint64_t size, size_t limit);
  uint64_t take_word();

  shm::Type type_;
  std::string_view rest_;
  uint64_t last_number_ = kNumberBeforeRecord;
  bool is_malformed_ = false;
};

}  // namespace larder::disk
