#pragma once

#include "daemon/eviction/access_tracker.hpp"
#include "daemon/eviction/pool.hpp"
#include "daemon/eviction/victims.hpp"

namespace larder::eviction {

enum class Ranking { kOldestStamp, kLowestCounter, kNearestDeadline };

// The highest goes first. Waiting in the pool never lowers a score; only an access or a write does.
uint64_t score(Ranking ranking, const AccessTracker& tracker, Access access, int64_t deadline);

// The LRU, LFU and TTL policies: samples from all the databases of a partition
// compete in one pool.
class RankedVictims final : public Victims {
 public:
  RankedVictims(store::Keyspace& keyspace, const AccessTracker& tracker, Sampler sampler,
                Ranking ranking, int samples)
      : keyspace_(keyspace),
        tracker_(tracker),
        sampler_(std::move(sampler)),
        ranking_(ranking),
        samples_(samples) {}

  std::optional<Victim> choose() override;

 private:
  uint64_t score_of(const shm::ItemView& item) const {
    return score(ranking_, tracker_, item.access(), item.deadline());
  }
  bool fill_pool();

  store::Keyspace& keyspace_;
  const AccessTracker& tracker_;
  Sampler sampler_;
  Ranking ranking_;
  int samples_;
  Pool pool_;
};

}  // namespace larder::eviction
