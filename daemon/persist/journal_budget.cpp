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

// Half as much again as the cache, unless the disk would then have no room for the next snapshot,
// which may not compress at all.
uint64_t JournalBudget::limit_beside(uint64_t snapshot_bytes) const {
  const uint64_t cache = keyspace_.used_memory();
  // Writers pass the limit before they are slowed: the journals grow by whole frames, and each
  // client has its allowance. Two frames and a quarter of the rest are kept back for that.
  const uint64_t spare = room_ - std::min(room_, snapshot_bytes + cache + 2 * limits_.frame);
  const uint64_t least = std::max(cache / 8, limits_.compaction / 16);
  return std::clamp(spare / 4 * 3, least, std::max(cache, limits_.compaction) / 2 * 3);
}

bool JournalBudget::has_outrun_compaction() const {
  if (!compaction_) return false;
  const uint64_t most = limit();
  // Writers get the rest of the limit, and a little even if nothing is left of it.
  const uint64_t rest = most - std::min(compaction_->bytes_at_start, most / 8 * 7);
  // What they add will lie beside the new snapshot, which may be far larger than the old one.
  const uint64_t most_after = limit_beside(std::max(snapshot_bytes_, keyspace_.used_memory()));
  const uint64_t growth = std::min(rest, most_after / 3 * 2);
  // It is given out in step with the scan, so that a writer has many short waits and no long one.
  const double share = 0.125 + 0.75 * compaction_->share_scanned;
  return bytes_ - compaction_->bytes_at_start >
         static_cast<uint64_t>(share * static_cast<double>(growth));
}

bool JournalBudget::is_spent() const {
  return bytes_ > limit() &&
         room_ < snapshot_bytes_ + bytes_ + keyspace_.used_memory() + limits_.compaction;
}

}  // namespace larder::persist
