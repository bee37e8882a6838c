// What to do about a write that may not fit, decided from numbers alone. room.cpp carries it out.
//
// A write must pass two tests. What is used afterwards must be within maxmemory, which eviction
// sees to. And there must be free pages for its new items while the old ones still stand, which
// growth or compaction sees to. Where maxmemory is divided, the first test is also made for each
// partition that the write puts keys in.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "daemon/store/partitions.hpp"

namespace larder::store {

constexpr int64_t as_signed(uint64_t bytes) { return static_cast<int64_t>(bytes); }

// What a batch asks of the heap.
struct Need {
  int64_t growth = 0;            // of used_memory()
  int64_t evictable_credit = 0;  // how much more it would grow if its old items were evicted first
  // Bytes that the policy could evict now, but must not evict for this batch, because the batch
  // edits those keys or takes their TTLs away.
  int64_t pinned = 0;
  bool may_evict = true;  // not for a batch that puts nothing
  uint64_t pages = 0;     // free, while the old items still stand
};

struct PartitionNeed {
  int partition = 0;
  uint64_t item_bytes = 0;
  Need need;  // without pages, which belong to no partition
};

// What a batch asks of every limit. The defaults are right for a maxmemory that is not divided.
struct Needs {
  Need whole;
  std::vector<PartitionNeed> partitions{};  // those that it puts keys in
  // The one that it puts the most bytes in, which evicts if the whole is short.
  int payer = kSharedPartition;
  NumberSet bystanders{};      // those where it changes nothing
  int refusing_partition = 0;  // set by a search that fails
};

// The most that may be in use after a write. Normally that is the limit. But if a limit has been
// lowered below what is in use, a write only makes room for itself, and step() evicts the rest.
struct Ceilings {
  int64_t whole = 0;
  std::array<int64_t, kPartitions> partitions;  // set only where maxmemory is divided
};

// The memory as it is, once the segment has grown as far as it can.
struct MemoryState {
  int64_t maxmemory = 0;
  int64_t ceiling = 0;    // see Ceilings
  int64_t used = 0;       // as it counts toward maxmemory
  int64_t heap_used = 0;  // the part of that in the segment
  int64_t reserved = 0;   // the part that is kept for other writes
  int64_t evictable = 0;  // the part that the policy may take
  uint64_t free_pages = 0;
  int64_t fillable_pages = 0;  // that compaction is sure to leave either full or free
  bool at_size_limit = false;  // otherwise it is the tmpfs that keeps the segment from growing
  bool evicts_for_full_tmpfs = true;
};

struct RoomPlan {
  enum class Remedy { kCompact, kEvict, kRefuseOverMaxmemory, kRefuseSegmentFull };

  static RoomPlan make(const Need& need, const MemoryState& memory);

  // While this holds, expired and flushed keys are freed first, and the plan is then made afresh.
  bool is_short(int64_t used, int64_t heap_used) const {
    return used > most_used || heap_used > most_heap_used;
  }

  int64_t most_used = 0;       // before the write, for it to stay within the limit
  int64_t most_heap_used = 0;  // for compaction to be sure of freeing enough pages
  // What to do once no expired or flushed keys are left. It is kEvict only if eviction is sure to
  // be enough, so that a refused write evicts nothing.
  Remedy remedy = Remedy::kCompact;
};

}  // namespace larder::store
