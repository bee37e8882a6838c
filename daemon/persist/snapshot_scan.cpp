#include "daemon/persist/snapshot_scan.hpp"

#include "disk/writer.hpp"

#ifdef __SANITIZE_THREAD__
extern "C" void AnnotateIgnoreReadsBegin(const char* file, int line);
extern "C" void AnnotateIgnoreReadsEnd(const char* file, int line);
#endif

namespace larder::persist {
namespace {

// A scan copies bytes that the loop may be changing, and throws them away if a version has changed
// by then. ThreadSanitizer is told so, since it is tests/store/spin that checks this protocol.
struct [[maybe_unused]] IntendedRace {
#ifdef __SANITIZE_THREAD__
  IntendedRace() { AnnotateIgnoreReadsBegin(__FILE__, __LINE__); }
  ~IntendedRace() { AnnotateIgnoreReadsEnd(__FILE__, __LINE__); }
#endif
};

// After this many lost races in a row, the step is run on the loop, where no write can interfere.
constexpr int kMaxAttempts = 16;
// A large collection is left out if it is replaced more often than this while it is being read.
constexpr int kMaxRestarts = 3;
// One step reads at most this fraction of a frame from a large collection. A step may have to run
// on the loop, where writes wait for it.
constexpr size_t kStepsInAFrame = 4;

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
  // Garbage may claim any size, so check the version before copying a chained item.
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
  const bool had_collections = has_collections_;
  if (long_keys_.empty() ? try_bucket() : try_long_key()) return true;
  frame_.resize(size);
  keys_ = keys;
  has_collections_ = had_collections;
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
                 if (frame_.size() + CollectionScan::memory_of(item) <= 2 * frame_size_) {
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
  bool has_added = false;
  const bool found = visit.search(
      [&](const shm::Bucket& bucket) { return shm::slots_tagged(bucket, shm::tag_of(hash)); },
      [&](const shm::ItemView& item) {
        if (item.key_size() != key.size() || !item.matches(0, key, visit.broken())) return false;
        has_added = try_long_item(visit, item);
        return true;
      });
  if (found) return has_added;
  if (!visit.saw_every_item(hash)) return false;
  if (collection_) take_back_collection();
  finish_long_key();
  return true;
}

bool SnapshotScan::try_long_item(shm::BucketVisit& visit, const shm::ItemView& item) {
  if (collection_ && !collection_->is_of(item)) {
    if (!visit.saw_whole_items()) return false;
    take_back_collection();
    ++restarts_;
    return true;
  }
  if (!collection_ && (!shm::is_large(item) || CollectionScan::memory_of(item) <= frame_size_)) {
    if (!append(visit, table_of_long_keys_, item) || !visit.saw_whole_items()) return false;
    finish_long_key();
    return true;
  }
  if (restarts_ > kMaxRestarts) {
    if (!visit.saw_whole_items()) return false;
    leave_out_long_key();
    return true;
  }
  if (!collection_) {
    collection_.emplace(item);
    ++keys_;
    has_collections_ = true;
  }
  if (!collection_->append_record(frame_, frame_.size() + frame_size_ / kStepsInAFrame, visit,
                                  table_of_long_keys_, long_keys_.back(), item)) {
    if (!collection_->has_begun()) collection_.reset();
    return false;
  }
  if (collection_->done()) finish_long_key();
  return true;
}

// The key no longer holds the collection, so the rest cannot be read. A partial collection must
// never be loaded, so this record tells the loader to discard the members recorded so far.
void SnapshotScan::take_back_collection() {
  disk::append_record(frame_, {.kind = disk::Record::kRemove,
                               .table = static_cast<uint8_t>(table_of_long_keys_),
                               .key = long_keys_.back()});
  --keys_;
  collection_.reset();
}

// The snapshot itself records the omission, so that whoever copies or restores it can be told.
void SnapshotScan::leave_out_long_key() {
  disk::append_record(frame_, {.kind = disk::Record::kRemove,
                               .table = static_cast<uint8_t>(table_of_long_keys_),
                               .key = long_keys_.back(),
                               .word = disk::Record::kLeftOut});
  if (left_out_.keys++ == 0) left_out_.example = long_keys_.back();
  finish_long_key();
}

void SnapshotScan::finish_long_key() {
  long_keys_.pop_back();
  collection_.reset();
  restarts_ = 0;
}

// Appends the whole item as one record.
bool SnapshotScan::append(shm::BucketVisit& visit, int table, const shm::ItemView& item) {
  ++keys_;
  if (item.type() != shm::Type::kString) [[unlikely]] {
    has_collections_ = true;
    key_.clear();
    CollectionScan scan(item);
    visit.broken() = !append_bytes(key_, visit, item, item.key_size()) ||
                     !scan.append_record(frame_, SIZE_MAX, visit, table, key_, item) ||
                     !scan.done();
    return !visit.broken();
  }
  const disk::RecordHeader header{disk::Record::kPut,
                                  static_cast<uint8_t>(table),
                                  static_cast<uint32_t>(item.key_size()),
                                  static_cast<uint32_t>(item.value_size()),
                                  item.deadline(),
                                  item.access()};
  frame_ += disk::bytes_of(header);
  return append_bytes(frame_, visit, item, item.key_size() + item.value_size());
}

}  // namespace larder::persist
