#pragma once

#include "daemon/commands/engine.hpp"

namespace larder::persist {

// Puts keys into a cache that no client has yet. It evicts for maxmemory, and for nothing else.
class Filler {
 public:
  explicit Filler(commands::Engine& engine)
      : engine_(engine), keyspace_(engine.keyspace()), maxmemory_(keyspace_.maxmemory()) {
    // A write sets a little aside in case it needs an overflow bucket, so the last keys of a cache
    // that was full would evict others.
    keyspace_.set_maxmemory(maxmemory_ + shm::kPageSize);
    keyspace_.set_evicts_for_full_tmpfs(false);
  }

  // It is refused if the tmpfs is full, or if the policy may not evict the key and cannot make room
  // for it.
  std::optional<store::Refusal> put(store::Change change) {
    const auto refusal = keyspace_.commit({&change, 1});
    if (!refusal || *refusal == store::Refusal::kSegmentFull ||
        !engine_.evictor().may_evict(change.deadline)) {
      return refusal;
    }
    // It would have been the next victim. An older value must not stand in for it.
    count_dropped();
    change.kind = store::Change::kRemove;
    return keyspace_.commit({&change, 1});
  }

  // Whether a key of this size would be evicted even from an empty cache. It then counts as
  // evicted.
  bool passes_over(uint64_t memory, int64_t deadline) {
    const bool passes = memory >= maxmemory_ && engine_.evictor().may_evict(deadline);
    if (passes) count_dropped();
    return passes;
  }
  void count_dropped() { ++dropped_; }
  store::Keyspace& keyspace() const { return keyspace_; }

  // Puts maxmemory back into force, and says how many keys have been evicted in all.
  uint64_t finish() {
    constexpr int64_t kSliceUs = 100'000;
    // The tables that these keys came from may have had more buckets, and so less overflow.
    for (int database = 0; database < shm::kDatabases; ++database) {
      keyspace_.dict(database).fill_last_page();
    }
    keyspace_.set_maxmemory(maxmemory_);
    keyspace_.set_evicts_for_full_tmpfs(true);
    while (keyspace_.has_work()) engine_.step(kSliceUs);
    return dropped_ + keyspace_.statistics().evicted;
  }

 private:
  commands::Engine& engine_;
  store::Keyspace& keyspace_;
  uint64_t maxmemory_;
  uint64_t dropped_ = 0;
};

}  // namespace larder::persist
