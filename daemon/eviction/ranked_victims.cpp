#include "daemon/eviction/ranked_victims.hpp"

namespace larder::eviction {

uint64_t score(Ranking ranking, const AccessTracker& tracker, Access access, int64_t deadline) {
  if (ranking == Ranking::kNearestDeadline) return ~static_cast<uint64_t>(deadline);
  // The time of the access, not the time since: scores taken at different times must compare.
  constexpr int kTimeBits = 56;
  const uint64_t earliness =
      (uint64_t{1} << kTimeBits) - 1 - (tracker.now() - tracker.idle_ticks(access));
  if (ranking == Ranking::kOldestStamp) return earliness;
  return uint64_t{shm::kMaxCounter - tracker.counter(access)} << kTimeBits | earliness;
}

bool RankedVictims::fill_pool() {
  bool sampled = false;
  std::optional<Candidate> spared;
  for (const int database : sampler_.databases()) {
    if (keyspace_.dict(database).size() == 0) continue;
    for (const store::Slot slot : sampler_.sample(database, samples_)) {
      sampled = true;
      const shm::ItemView item = keyspace_.view(slot);
      const uint64_t item_score = score_of(item);
      if (!pool_.admits(item_score)) continue;
      const Candidate candidate{item_score, keyspace_.hash_of(item), database};
      // A spared key stays out of the pool. In a small database it is in every sample, and might
      // otherwise be chosen every time.
      if (keyspace_.is_spared(database, candidate.hash)) {
        spared = candidate;
      } else {
        pool_.offer(candidate);
      }
    }
  }
  if (spared && pool_.size() == 0) pool_.offer(*spared);
  return sampled;
}

std::optional<Victim> RankedVictims::choose() {
  // A second filling starts from an empty pool, whose best entry is then up to date.
  while (fill_pool()) {
    while (const auto best = pool_.take_best()) {
      // Since it entered the pool the key may have gone, lost its TTL or been used.
      const store::Slot slot =
          keyspace_.dict(best->database).find_if(best->hash, [&](shm::Ref ref) {
            const shm::ItemView item = keyspace_.view(ref);
            return sampler_.in_scope(item) && score_of(item) >= best->score &&
                   keyspace_.hash_of(item) == best->hash;
          });
      if (slot) return Victim{best->database, slot};
    }
  }
  return std::nullopt;
}

}  // namespace larder::eviction
