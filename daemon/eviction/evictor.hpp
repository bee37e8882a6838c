#pragma once

#include <array>
#include <functional>
#include <memory>

#include "config/settings.hpp"
#include "daemon/eviction/access_tracker.hpp"
#include "daemon/eviction/victims.hpp"

namespace larder::eviction {

// The policy of each of the keyspace's partitions, as its maxmemory-policy names it.
class Evictor final : public store::Policy {
 public:
  // Becomes the policy of `keyspace`, as noeviction.
  Evictor(store::Keyspace& keyspace, uint64_t seed, int64_t monotonic_us);

  // The keyspace already has the partitions that these settings describe.
  void configure(const config::Settings& settings);

  // Before each batch of commands or step of background work.
  void set_time(int64_t monotonic_us) {
    tracker_.set_time(monotonic_us);
    touches_collected_ = false;
    for (const int partition : with_queues_) partitions_[partition].victims->between_batches();
  }
  // `collect` applies the touches that clients have posted. It runs before a batch's first victim.
  void collect_touches_with(std::function<void()> collect) {
    collect_touches_ = std::move(collect);
  }

  // Once a batch at most. It may delete expired keys.
  void collect_touches() {
    if (collect_touches_ && !std::exchange(touches_collected_, true)) collect_touches_();
  }

  bool has_work() const;
  void step(const store::Budget& budget);

  AccessTracker& tracker() { return tracker_; }

  Scope scope(int partition) const override { return partitions_[partition].scope; }
  bool evict_one(int partition) override;
  Access on_insert(const store::Key& key, std::optional<Access> brought) override;
  Access on_access(Access access) override { return tracker_.accessed(access); }
  Access on_overwrite(Access access) override;

 private:
  struct Partition {
    Scope scope = Scope::kNothing;
    store::Databases databases;
    std::unique_ptr<Victims> victims;
  };

  void configure_partition(int number, config::Policy policy, int samples);

  store::Keyspace& keyspace_;
  shm::Random random_;
  AccessTracker tracker_;
  std::array<Partition, store::kPartitions> partitions_;
  // The partitions under S3-FIFO, which is the only family that keeps a record of the keys.
  store::NumberSet with_queues_;
  std::function<void()> collect_touches_;
  bool touches_collected_ = false;
};

}  // namespace larder::eviction
