#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <vector>

#include "daemon/store/size_classes.hpp"
#include "shm/segment.hpp"

namespace larder::store {

// Which pages and chunks can be reached, for recovery and audits. It takes any reference, and
// refuses a claim that is out of bounds, misaligned, or in conflict with an earlier one. Several
// threads may claim at once. Their claims order nothing, since the results are read after a join.
class Census {
 public:
  static constexpr ClassId kUnclaimed = 0xff;
  static constexpr ClassId kWholePage = 0xfe;

  explicit Census(shm::Ref high_water)
      : pages_(high_water / shm::kRefsPerPage), chunks_(high_water / kWordBits) {}

  bool in_heap(shm::Ref ref) const {
    return ref >= shm::kRefsPerPage && ref / shm::kRefsPerPage < pages_.size();
  }

  bool claim_page(shm::Ref ref) {
    if (!in_heap(ref) || ref % shm::kRefsPerPage != 0) return false;
    ClassId use = kUnclaimed;
    return pages_[ref / shm::kRefsPerPage].use.compare_exchange_strong(use, kWholePage, kRelaxed);
  }

  bool claim_chunk(shm::Ref ref, ClassId id) {
    if (!in_heap(ref)) return false;
    const uint32_t offset = ref % shm::kRefsPerPage * shm::kRefUnit;
    const uint32_t size = kSizeClasses[id].size;
    if (offset % size != 0 || offset / size >= kSizeClasses[id].per_page) return false;
    std::atomic<ClassId>& page = pages_[ref / shm::kRefsPerPage].use;
    ClassId use = page.load(kRelaxed);
    if (use == kUnclaimed && page.compare_exchange_strong(use, id, kRelaxed)) use = id;
    return use == id &&
           (chunks_[ref / kWordBits].fetch_or(bit_of(ref), kRelaxed) & bit_of(ref)) == 0;
  }

  void prefetch(shm::Ref chunk) const {
    if (in_heap(chunk)) __builtin_prefetch(&chunks_[chunk / kWordBits], /*for writing*/ 1);
  }

  bool claimed(shm::Ref chunk) const {
    return in_heap(chunk) && (chunks_[chunk / kWordBits].load(kRelaxed) & bit_of(chunk)) != 0;
  }
  ClassId use_of(uint32_t page) const { return pages_[page].use.load(kRelaxed); }
  uint32_t chunks_on(uint32_t page) const {
    constexpr uint32_t kWords = shm::kRefsPerPage / kWordBits;
    uint32_t count = 0;
    for (uint32_t word = page * kWords; word < (page + 1) * kWords; ++word) {
      count += std::popcount(chunks_[word].load(kRelaxed));
    }
    return count;
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  static constexpr uint32_t kWordBits = 64;

  struct Page {
    std::atomic<ClassId> use = kUnclaimed;
  };

  static uint64_t bit_of(shm::Ref ref) { return uint64_t{1} << ref % kWordBits; }

  std::vector<Page> pages_;
  std::vector<std::atomic<uint64_t>> chunks_;  // a bit for each reference
};

}  // namespace larder::store
