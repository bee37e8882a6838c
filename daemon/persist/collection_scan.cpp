#include "daemon/persist/collection_scan.hpp"

namespace larder::persist {

using shm::EntryReader;
using shm::Type;

// The state of one call of append_record(), which is valid only during its BucketVisit.
struct CollectionScan::Attempt {
  std::string_view bytes_of(const shm::EntryString& string, std::string& scratch) {
    if (!string.is_long()) return string.short_bytes();
    const shm::StringReader found = reader.string(string);
    // Garbage may claim any size, so check the version before allocating for a long string.
    visit.broken() |= !visit.saw_whole_items();
    scratch.resize(visit.broken() ? 0 : found.size());
    visit.broken() = visit.broken() || !found.copy(scratch.data());
    return scratch;
  }

  void add(const EntryReader& entry) {
    const std::string_view name = bytes_of(entry.name, long_name);
    if (type == Type::kSortedSet) {
      writer.add({.name = name, .number = entry.value.score_order()});
    } else {
      writer.add({name, bytes_of(entry.value, long_value), entry.number});
    }
  }

  Type type;
  shm::BucketVisit& visit;
  shm::CollectionReader reader;
  disk::MemberWriter writer;
  const std::string& frame;
  size_t frame_end;
  std::string long_name{};
  std::string long_value{};
};

CollectionScan::CollectionScan(const shm::ItemView& head)
    : type_(head.type()), id_(shm::is_large(head) ? shm::roots_of(head).id : 0) {}

uint64_t CollectionScan::memory_of(const shm::ItemView& head) {
  return head.key_size() + head.value_size() +
         (shm::is_large(head) ? shm::roots_of(head).charge : 0);
}

bool CollectionScan::is_of(const shm::ItemView& head) const {
  return head.type() == type_ && shm::is_large(head) && shm::roots_of(head).id == id_;
}

bool CollectionScan::append_record(std::string& frame, size_t frame_end, shm::BucketVisit& visit,
                                   int table, std::string_view key, const shm::ItemView& head) {
  if (!shm::is_collection(type_)) return false;
  const disk::Record record{.kind = has_begun_ ? disk::Record::kEdits : disk::Record::kCollection,
                            .table = static_cast<uint8_t>(table),
                            .key = key,
                            .deadline = head.deadline(),
                            .word = head.access(),
                            .type = type_,
                            .mebibytes = disk::mebibytes_in(memory_of(head))};
  Attempt attempt{type_, visit, {visit, head}, {frame, record}, frame, frame_end};
  if (!has_begun_ && type_ == Type::kList && id_ != 0) {
    attempt.reader.read_leaf(UINT64_MAX, [&](const EntryReader& entry) {
      last_cursor_ = entry.number;
      return true;
    });
  }
  size_t sound_size = 0;
  while (long_members_.empty() ? try_leaf(attempt) : try_long_member(attempt)) {
    sound_size = frame.size();
    if (done() || sound_size >= frame_end) break;
  }
  if (sound_size == 0) return false;
  frame.resize(sound_size);
  attempt.writer.finish();
  return has_begun_ = true;
}

bool CollectionScan::try_leaf(Attempt& attempt) {
  const uint64_t next = attempt.reader.read_leaf(cursor_, [&](const EntryReader& entry) {
    if (entry.value.is_long() &&
        attempt.frame.size() + attempt.reader.string(entry.value).size() > attempt.frame_end) {
      long_members_.push_back(
          {std::string(attempt.bytes_of(entry.name, attempt.long_name)), entry.number});
    } else {
      attempt.add(entry);
    }
    return !attempt.visit.broken();
  });
  if (!attempt.visit.saw_whole_items()) {
    long_members_.clear();
    return false;
  }
  cursor_ = next;
  has_read_last_leaf_ = next == 0 || next > last_cursor_;
  return true;
}

bool CollectionScan::try_long_member(Attempt& attempt) {
  const LongMember& wanted = long_members_.back();
  if (type_ == Type::kList) {
    attempt.reader.read_leaf(wanted.number, [&](const EntryReader& entry) {
      if (entry.number == wanted.number) attempt.add(entry);
      return entry.number < wanted.number;
    });
  } else {
    attempt.reader.find(wanted.name, [&](const EntryReader& entry) { attempt.add(entry); });
  }
  if (!attempt.visit.saw_whole_items()) return false;
  long_members_.pop_back();
  return true;
}

}  // namespace larder::persist
