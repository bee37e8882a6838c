#pragma once

#include "daemon/commands/engine.hpp"

namespace larder::persist {

// Puts keys into a cache that no client has yet. It evicts to meet the limits on memory, but
// never for a full tmpfs.
class Filler {
 public:
  explicit Filler(commands::Engine& engine)
      : engine_(engine), keyspace_(engine.keyspace()), limits_(keyspace_.partitions()) {
    // A write sets a little aside in case it needs an overflow bucket, so the last keys of a cache
    // that was full would evict others.
    store::Partitions raised = limits_;
    for (const int partition : limits_.all()) raised.raise_limit(partition, shm::kPageSize);
    keyspace_.set_partitions(raised);
    keyspace_.set_evicts_for_full_tmpfs(false);
  }

  // A key is refused if the tmpfs is full, or if the policy can neither make room for it nor evict
  // it. A key that does not fit but may be evicted is dropped instead.
  std::optional<store::Refusal> put(store::Change change) {
    const auto refusal = keyspace_.commit({&change, 1});
    if (!refusal || *refusal == store::Refusal::kSegmentFull || !may_evict(change)) {
      return refusal;
    }
    // Treat the key as evicted, and remove any older value that was loaded for it.
    count_dropped();
    change.kind = store::Change::kRemove;
    return keyspace_.commit({&change, 1});
  }

  // Raises the limit that refused a key by a sixteenth, until finish(). False if that is no use.
  bool raise_limit(store::Refusal refusal) {
    store::Partitions raised = keyspace_.partitions();
    const int partition = refusal.partition.value_or(store::kSharedPartition);
    const uint64_t limit = refusal.partition ? raised.limit(partition) : raised.maxmemory();
    if (refusal == store::Refusal::kSegmentFull || limit >= keyspace_.segment().capacity) {
      return false;
    }
    raised.raise_limit(partition, limit / 16);
    keyspace_.set_partitions(raised);
    return true;
  }

  // Whether a key that takes this much would be evicted even if it were alone. If so, it
  // is counted as evicted.
  bool passes_over(const store::Change& change, uint64_t memory) {
    const bool passes =
        memory >= limits_.limit(limits_.of(change.key.database)) && may_evict(change);
    if (passes) count_dropped();
    return passes;
  }
  void count_dropped() { ++dropped_; }
  store::Keyspace& keyspace() const { return keyspace_; }

  // Puts the limits back into force, and says how many keys have been evicted in all.
  uint64_t finish() {
    constexpr int64_t kSliceUs = 100'000;
    // The tables that these keys came from may have had more buckets, and so fewer overflow
    // buckets. Splitting further frees those without taking another page.
    for (int database = 0; database < shm::kDatabases; ++database) {
      keyspace_.dict(database).fill_last_page();
    }
    keyspace_.set_partitions(limits_);
    keyspace_.set_evicts_for_full_tmpfs(true);
    while (keyspace_.has_work()) engine_.step(kSliceUs);
    return dropped_ + keyspace_.statistics().evicted;
  }

 private:
  bool may_evict(const store::Change& change) const {
    return engine_.evictor().may_evict(limits_.of(change.key.database), change.deadline);
  }

  commands::Engine& engine_;
  store::Keyspace& keyspace_;
  store::Partitions limits_;
  uint64_t dropped_ = 0;
};

}  // namespace larder::persist
