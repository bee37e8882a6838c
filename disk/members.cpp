#include "disk/members.hpp"

#include <cmath>
#include <cstring>
#include <utility>

#include "disk/writer.hpp"
#include "shm/collection.hpp"

namespace larder::disk {

using shm::Type;

// ---- Writing ----

MemberWriter::MemberWriter(std::string& frame, const Record& record)
    : frame_(frame), type_(record.type), header_offset_(frame.size()) {
  append_record_head(frame, record);
  value_offset_ = frame.size();
  frame += bytes_of(CollectionPrefix{record.type, record.mebibytes});
}

void MemberWriter::add_varint(uint64_t number) {
  for (; number >= 0x80; number >>= 7) frame_ += static_cast<char>(number | 0x80);
  frame_ += static_cast<char>(number);
}

void MemberWriter::add(const Member& member) {
  const uint64_t removes = member.removes ? 1 : 0;
  if (type_ == Type::kList) {
    const std::string_view value = member.removes ? "" : member.value;
    const bool is_usual = member.number == std::exchange(last_number_, member.number) + kNumberStep;
    add_varint(4 * value.size() + (is_usual ? 0 : 2) + removes);
    if (!is_usual) frame_ += bytes_of(member.number);
    frame_ += value;
    return;
  }
  add_varint(2 * member.name.size() + removes);
  frame_ += member.name;
  if (member.removes) return;
  if (type_ == Type::kHash) {
    add_varint(2 * member.value.size() + (member.is_new ? 1 : 0));
    frame_ += member.value;
  } else if (type_ == Type::kSortedSet) {
    frame_ += bytes_of(shm::score_of_order(member.number));
  }
}

void MemberWriter::finish() {
  const auto size = static_cast<uint32_t>(frame_.size() - value_offset_);
  std::memcpy(&frame_[header_offset_ + offsetof(RecordHeader, value_size)], &size, sizeof size);
}

// ---- Reading ----

uint64_t MemberReader::take_varint() {
  constexpr int kMostBits = 35;
  uint64_t number = 0;
  for (int shift = 0; shift < kMostBits && !rest_.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    number |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return number;
  }
  is_malformed_ = true;
  return 0;
}

std::string_view MemberReader::take_bytes(uint64_t size, size_t limit) {
  is_malformed_ |= size > limit || size > rest_.size();
  const std::string_view bytes = rest_.substr(0, size);
  rest_.remove_prefix(bytes.size());
  return bytes;
}

uint64_t MemberReader::take_word() {
  uint64_t word = 0;
  take_bytes(sizeof word, sizeof word).copy(reinterpret_cast<char*>(&word), sizeof word);
  return word;
}

bool MemberReader::next(Member& member) {
  if (rest_.empty() || is_malformed_) return false;
  const uint64_t first = take_varint();
  member = {.removes = (first & 1) != 0};
  if (type_ == Type::kList) {
    member.number = last_number_ = (first & 2) != 0 ? take_word() : last_number_ + kNumberStep;
    // No element may have these two numbers, which stand for the ends of a list.
    is_malformed_ |= member.number == 0 || member.number == UINT64_MAX;
    member.value = take_bytes(first / 4, member.removes ? 0 : shm::kMaxValueSize);
    return !is_malformed_;
  }
  member.name = take_bytes(first / 2, shm::kMaxNameSize);
  if (type_ == Type::kHash && !member.removes) {
    const uint64_t second = take_varint();
    member.is_new = (second & 1) != 0;
    member.value = take_bytes(second / 2, shm::kMaxValueSize);
  } else if (type_ == Type::kSortedSet && !member.removes) {
    const auto score = std::bit_cast<double>(take_word());
    is_malformed_ |= std::isnan(score);
    member.number = shm::order_of_score(score);
  }
  return !is_malformed_;
}

}  // namespace larder::disk
