#include "daemon/store/room_plan.hpp"

#include "shm/segment.hpp"

namespace larder::store {

RoomPlan RoomPlan::make(const Need& need, const MemoryState& memory) {
  const int64_t kept = memory.used - (need.may_evict ? memory.evictable - need.pinned : 0);
  const bool may_fit =
      need.growth <= 0 || kept + need.growth + need.evictable_credit <= memory.maxmemory;
  RoomPlan plan{.most_used = (may_fit ? memory.ceiling : memory.maxmemory) - need.growth,
                .most_heap_used = INT64_MAX};
  if (memory.free_pages < need.pages) {
    plan.most_heap_used = (memory.fillable_pages - static_cast<int64_t>(need.pages)) *
                          static_cast<int64_t>(shm::kPageSize);
  }
  if (!plan.is_short(memory.used, memory.heap_used)) return plan;

  const bool lacks_only_tmpfs = !memory.at_size_limit && memory.used <= plan.most_used;
  if (!may_fit) {
    plan.remedy = Remedy::kRefuseOverMaxmemory;
  } else if (lacks_only_tmpfs && !memory.evicts_for_full_tmpfs) {
    plan.remedy = Remedy::kCompact;
  } else if (kept - memory.reserved > plan.most_heap_used) {
    plan.remedy = memory.at_size_limit ? Remedy::kRefuseOverMaxmemory : Remedy::kRefuseSegmentFull;
  } else {
    plan.remedy = Remedy::kEvict;
  }
  return plan;
}

}  // namespace larder::store
