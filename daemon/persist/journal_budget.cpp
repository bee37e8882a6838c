#include "daemon/persist/journal_budget.hpp"

#include <algorithm>
#include <utility>

namespace larder::persist {

void JournalBudget::start(const Files& files) {
  snapshot_bytes_ = files.snapshot_bytes();
  bytes_ = files.journal_bytes();
}

void JournalBudget::end_compaction(std::optional<uint64_t> snapshot_bytes) {
  compaction_.reset();
  if (!snapshot_bytes) return;
  snapshot_bytes_ = *snapshot_bytes;
  bytes_ -= std::exchange(bytes_before_last_file_, 0);
}

// What the disk has for the journals beside this snapshot and the next, which may not compress at
// all. Writers pass the limit before they are slowed: the journals grow by whole frames, and each
// client has its allowance and one request. Two frames and a quarter of the rest are kept for that.
uint64_t JournalBudget::disk_limit_beside(uint64_t snapshot_bytes) const {
  const uint64_t cache = keyspace_.used_memory();
  const uint64_t spare = room_ - std::min(room_, snapshot_bytes + cache + 2 * limits_.frame);
  return std::max({spare / 4 * 3, cache / 8, limits_.compaction / 16});
}

// Half as much again as the cache, if the disk has that.
uint64_t JournalBudget::limit_beside(uint64_t snapshot_bytes) const {
  return std::min(disk_limit_beside(snapshot_bytes),
                  std::max(keyspace_.used_memory(), limits_.compaction) / 2 * 3);
}

bool JournalBudget::has_outrun_compaction() const {
  if (!compaction_) return false;
  if (is_spent()) return true;
  const uint64_t most = limit();
  // Writers get the rest of the limit, and a little even if nothing is left of it.
  const uint64_t rest = most - std::min(compaction_->bytes_at_start, most / 8 * 7);
  // What they add will lie beside the new snapshot.
  const uint64_t growth = std::min(rest, limit_beside(next_snapshot_bytes()) / 3 * 2);
  // It is given out in step with the scan, so that a writer has many short waits and no long one.
  const double share = 0.125 + 0.75 * compaction_->share_scanned;
  return bytes_ - compaction_->bytes_at_start >
         static_cast<uint64_t>(share * static_cast<double>(growth));
}

// Writers may add the other two thirds during the snapshot.
bool JournalBudget::can_keep_last_file() const {
  return bytes_ - bytes_before_last_file_ <= disk_limit_beside(next_snapshot_bytes()) / 3;
}

}  // namespace larder::persist
