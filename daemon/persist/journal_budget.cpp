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

// How much the disk can spare for the journals, beside this snapshot and a next one that may not
// compress at all. Writers overshoot the limit before they are slowed: the journals grow by whole
// frames, and each client gets its allowance and one more request. So two frames and a quarter of
// the remaining room are kept back.
uint64_t JournalBudget::disk_limit_beside(uint64_t snapshot_bytes) const {
  const uint64_t cache = keyspace_.used_memory();
  const uint64_t spare = room_ - std::min(room_, snapshot_bytes + cache + 2 * limits_.frame);
  return std::max({spare / 4 * 3, cache / 8, limits_.compaction / 16});
}

// One and a half times the cache, if the disk can spare that much.
uint64_t JournalBudget::limit_beside(uint64_t snapshot_bytes) const {
  return std::min(disk_limit_beside(snapshot_bytes),
                  std::max(keyspace_.used_memory(), limits_.compaction) / 2 * 3);
}

bool JournalBudget::has_outrun_compaction() const {
  if (!compaction_) return false;
  if (is_spent()) return true;
  const uint64_t most = limit();
  // During the snapshot writers may use what was left of the limit, and at least an eighth of it.
  const uint64_t rest = most - std::min(compaction_->bytes_at_start, most / 8 * 7);
  // What they add remains after the snapshot, so it must also fit beside the new snapshot.
  const uint64_t growth = std::min(rest, limit_beside(next_snapshot_bytes()) / 3 * 2);
  // That growth is allowed in step with the scan, so that a writer has many short waits instead
  // of one long one.
  const double share = 0.125 + 0.75 * compaction_->share_scanned;
  return bytes_ - compaction_->bytes_at_start >
         static_cast<uint64_t>(share * static_cast<double>(growth));
}

// The file may take a third of the limit, since writers may add two thirds during the snapshot.
bool JournalBudget::can_keep_last_file() const {
  return bytes_ - bytes_before_last_file_ <= disk_limit_beside(next_snapshot_bytes()) / 3;
}

}  // namespace larder::persist
