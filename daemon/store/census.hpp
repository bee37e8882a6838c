#pragma once

#include <cstdint>
#include <vector>

#include "daemon/store/size_classes.hpp"
#include "shm/segment.hpp"

namespace larder::store {

// Which pages and chunks can be reached, for recovery and audits. It takes any reference, and
// refuses a claim that is out of bounds, misaligned, or in conflict with an earlier one.
class Census {
 public:
  static constexpr ClassId kUnclaimed = 0xff;
  static constexpr ClassId kWholePage = 0xfe;

  explicit Census(shm::Ref high_water)
      : pages_(high_water / shm::kRefsPerPage), chunks_(high_water) {}

  bool in_heap(shm::Ref ref) const {
    return ref >= shm::kRefsPerPage && ref / shm::kRefsPerPage < pages_.size();
  }

  bool claim_page(shm::Ref ref) {
    if (!in_heap(ref) || ref % shm::kRefsPerPage != 0) return false;
    ClassId& use = pages_[ref / shm::kRefsPerPage].use;
    if (use != kUnclaimed) return false;
    use = kWholePage;
    return true;
  }

  bool claim_chunk(shm::Ref ref, ClassId id) {
    if (!in_heap(ref) || chunks_[ref]) return false;
    Page& page = pages_[ref / shm::kRefsPerPage];
    const uint32_t offset = ref % shm::kRefsPerPage * shm::kRefUnit;
    const uint32_t size = kSizeClasses[id].size;
    if (page.use != id && page.use != kUnclaimed) return false;
    if (offset % size != 0 || offset / size >= kSizeClasses[id].per_page) return false;
    page.use = id;
    ++page.chunks;
    chunks_[ref] = true;
    return true;
  }

  bool claimed(shm::Ref chunk) const { return in_heap(chunk) && chunks_[chunk]; }
  ClassId use_of(uint32_t page) const { return pages_[page].use; }
  uint32_t chunks_on(uint32_t page) const { return pages_[page].chunks; }

 private:
  struct Page {
    ClassId use = kUnclaimed;
    uint16_t chunks = 0;
  };

  std::vector<Page> pages_;
  std::vector<bool> chunks_;
};

}  // namespace larder::store
