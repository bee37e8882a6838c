#include "daemon/persist/snapshot_scan.hpp"

#include "disk/format.hpp"

#ifdef __SANITIZE_THREAD__
extern "C" void AnnotateIgnoreReadsBegin(const char* file, int line);
extern "C" void AnnotateIgnoreReadsEnd(const char* file, int line);
#endif

namespace larder::persist {
namespace {

// A scan copies bytes that the loop may be changing, and throws them away if a version has changed
// by then. ThreadSanitizer is told so, since it is tests/spin that checks this protocol.
struct [[maybe_unused]] IntendedRace {
#ifdef __SANITIZE_THREAD__
  IntendedRace() { AnnotateIgnoreReadsBegin(__FILE__, __LINE__); }
  ~IntendedRace() { AnnotateIgnoreReadsEnd(__FILE__, __LINE__); }
#endif
};

// After this many races for one bucket, the writer is asked to stand still for it.
constexpr int kMaxAttempts = 16;

bool holds_copies(const shm::Header& segment, int table) {
  for (int database = 0; database < shm::kDatabases; ++database) {
    if (segment.fresh_until[database] != shm::kNoUpstream &&
        shm::table_of(segment.order, database) == table)
      return true;
  }
  return false;
}

uint32_t prefetch_used_slots(const shm::Header& segment, const shm::Bucket& bucket) {
  for (const auto& item : bucket.items) {
    const char* bytes = shm::at<char>(segment, item.load(std::memory_order_relaxed));
    __builtin_prefetch(bytes);
    __builtin_prefetch(bytes + 64);
  }
  return shm::used_slots(bucket);
}

bool append_bytes(std::string& out, shm::BucketVisit& visit, const shm::ItemView& item,
                  size_t size) {
  // Garbage may claim any size, so a long item is first made sure of.
  visit.broken() |= (item.chained() && !visit.saw_whole_items()) ||
                    !item.for_each_stretch(0, size, [&](std::string_view bytes) { out += bytes; });
  return !visit.broken();
}

}  // namespace

bool SnapshotScan::fill_frame() {
  for (int failures = 0; !done() && frame_.size() < frame_size_;) {
    failures = try_next() ? 0 : failures + 1;
    if (failures == kMaxAttempts) return false;
  }
  return true;
}

bool SnapshotScan::try_next() {
  const IntendedRace race;
  const size_t size = frame_.size();
  const uint64_t keys = keys_;
  if (long_keys_.empty() ? try_bucket() : try_long_key()) return true;
  frame_.resize(size);
  keys_ = keys;
  return false;
}

bool SnapshotScan::try_bucket() {
  if (cursor_ == 0 && holds_copies(segment_, table_)) {
    ++table_;
    return true;
  }
  shm::BucketVisit visit(segment_);
  visit.locate(table_, cursor_);
  visit.search([&](const shm::Bucket& bucket) { return prefetch_used_slots(segment_, bucket); },
               [&](const shm::ItemView& item) {
                 if (frame_.size() + item.key_size() + item.value_size() <= 2 * frame_size_) {
                   return !append(visit, table_, item);
                 }
                 return !append_bytes(long_keys_.emplace_back(), visit, item, item.key_size());
               });
  if (!visit.saw_every_item(cursor_)) {
    long_keys_.clear();
    return false;
  }
  table_of_long_keys_ = table_;
  cursor_ = visit.bucket_count() == 0 ? 0 : shm::next_cursor(cursor_, visit.bucket_count());
  if (cursor_ == 0) {
    ++table_;
  } else {
    __builtin_prefetch(visit.locate(table_, shm::next_cursor(cursor_, visit.bucket_count())));
  }
  return true;
}

bool SnapshotScan::try_long_key() {
  const std::string& key = long_keys_.back();
  const uint64_t hash = shm::hash_key(key, segment_.hash_seed);
  shm::BucketVisit visit(segment_);
  visit.locate(table_of_long_keys_, hash);
  const bool found = visit.search(
      [&](const shm::Bucket& bucket) { return shm::slots_tagged(bucket, shm::tag_of(hash)); },
      [&](const shm::ItemView& item) {
        if (item.key_size() != key.size() || !item.matches(0, key, visit.broken())) return false;
        append(visit, table_of_long_keys_, item);
        return true;
      });
  if (!(found ? visit.saw_whole_items() : visit.saw_every_item(hash))) return false;
  long_keys_.pop_back();
  return true;
}

bool SnapshotScan::append(shm::BucketVisit& visit, int table, const shm::ItemView& item) {
  const disk::RecordHeader header{disk::Record::kPut,
                                  static_cast<uint8_t>(table),
                                  static_cast<uint32_t>(item.key_size()),
                                  static_cast<uint32_t>(item.value_size()),
                                  item.deadline(),
                                  item.access()};
  frame_ += disk::bytes_of(header);
  ++keys_;
  return append_bytes(frame_, visit, item, item.key_size() + item.value_size());
}

}  // namespace larder::persist
