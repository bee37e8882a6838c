#include "daemon/persist/snapshot_scan.hpp"

#include "shm/lookup.hpp"

namespace larder::persist {
namespace {

constexpr size_t kFrameTarget = 1 << 20;
// After this many races for one bucket, the writer is asked to stand still for it.
constexpr int kMaxAttempts = 16;

class TableScan {
 public:
  TableScan(const shm::Header& segment, int table, std::string& frame)
      : segment_(segment), table_(table), frame_(frame) {}

  bool done() const { return done_; }
  uint64_t keys() const { return keys_; }

  // Appends the next bucket's keys, or nothing if it loses a race.
  bool try_bucket() {
    shm::BucketVisit visit(segment_);
    const size_t start = frame_.size();
    uint64_t keys = 0;
    visit.locate(table_, cursor_);
    visit.search([&](const shm::Bucket& bucket) { return used_slots(bucket); },
                 [&](const shm::ItemView& item) {
                   ++keys;
                   // Garbage may claim any size, so a long item is first made sure of.
                   return visit.broken() |=
                          (item.chained() && !visit.saw_whole_items()) || !append(item);
                 });
    if (!visit.saw_every_item(cursor_)) {
      frame_.resize(start);
      return false;
    }
    keys_ += keys;
    cursor_ = visit.bucket_count() == 0 ? 0 : shm::next_cursor(cursor_, visit.bucket_count());
    done_ = cursor_ == 0;
    if (!done_)
      __builtin_prefetch(visit.locate(table_, shm::next_cursor(cursor_, visit.bucket_count())));
    return true;
  }

 private:
  uint32_t used_slots(const shm::Bucket& bucket) const {
    for (const auto& item : bucket.items) {
      const char* bytes = shm::at<char>(segment_, item.load(std::memory_order_relaxed));
      __builtin_prefetch(bytes);
      __builtin_prefetch(bytes + 64);
    }
    return shm::used_slots(bucket);
  }

  bool append(const shm::ItemView& item) {
    const disk::RecordHeader header{disk::Record::kPut,
                                    static_cast<uint8_t>(table_),
                                    static_cast<uint32_t>(item.key_size()),
                                    static_cast<uint32_t>(item.value_size()),
                                    item.deadline(),
                                    item.access()};
    frame_ += disk::bytes_of(header);
    return item.for_each_stretch(0, item.key_size() + item.value_size(),
                                 [&](std::string_view bytes) { frame_ += bytes; });
  }

  const shm::Header& segment_;
  int table_;
  std::string& frame_;
  uint32_t cursor_ = 0;
  uint64_t keys_ = 0;
  bool done_ = false;
};

bool holds_copies(const shm::Header& segment, int table) {
  for (int database = 0; database < shm::kDatabases; ++database) {
    if (segment.fresh_until[database] != shm::kNoUpstream &&
        shm::table_of(segment.order, database) == table)
      return true;
  }
  return false;
}

}  // namespace

Result<uint64_t> scan_segment(const shm::Header& segment, disk::Writer& out,
                              const BetweenWrites& between_writes, const std::stop_token& stop) {
  std::string frame;
  uint64_t keys = 0;
  for (int table = 0; table < shm::kDatabases; ++table) {
    if (holds_copies(segment, table)) continue;
    TableScan scan(segment, table, frame);
    while (!scan.done()) {
      bool copied = false;
      for (int attempt = 0; attempt < kMaxAttempts && !copied; ++attempt)
        copied = scan.try_bucket();
      if (!copied) between_writes([&] { copied = scan.try_bucket(); });
      if (!copied || stop.stop_requested()) return Error{"the snapshot was interrupted"};
      if (frame.size() < kFrameTarget) continue;
      if (Result<> written = out.write_frame(frame); !written) return written.error();
      frame.clear();
    }
    keys += scan.keys();
  }
  if (!frame.empty()) {
    if (Result<> written = out.write_frame(frame); !written) return written.error();
  }
  return keys;
}

}  // namespace larder::persist
