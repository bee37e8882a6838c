// Chunk sizes: every 16 bytes up to 256, then eight to each doubling. Rounding wastes at most 11%.
#pragma once

#include <array>
#include <cstdint>

#include "shm/segment.hpp"

namespace larder::store {

using ClassId = uint8_t;

// Overflow buckets have pages of their own, so compaction knows what it is moving.
inline constexpr ClassId kOverflowClass = 0;
inline constexpr ClassId kClasses = 49;

struct SizeClass {
  uint32_t size;
  uint32_t per_page;
  uint32_t charge;  // what a chunk counts toward maxmemory: its share of the page
};

inline constexpr std::array<SizeClass, kClasses> kSizeClasses = [] {
  std::array<SizeClass, kClasses> classes{};
  uint32_t nominal = 0;
  for (ClassId id = 0; id < kClasses; ++id) {
    const uint32_t per_page =
        shm::kPageSize / (id == kOverflowClass ? sizeof(shm::Bucket) : nominal);
    const uint32_t share = (shm::kPageSize + per_page - 1) / per_page;
    const uint32_t size = shm::kPageSize / per_page / shm::kRefUnit * shm::kRefUnit;
    classes[id] = {size, per_page, share};
    uint32_t step = shm::kRefUnit;
    while (step * 16 <= nominal) step *= 2;
    nominal += step;
  }
  return classes;
}();
static_assert(kSizeClasses.back().size == shm::kMaxChunkSize);

// The smallest class for an item or piece of `size` bytes, at most kMaxChunkSize.
inline ClassId class_for(size_t size) {
  static constexpr auto kByUnits = [] {
    std::array<ClassId, shm::kMaxChunkSize / shm::kRefUnit + 1> table{};
    ClassId id = kOverflowClass + 1;
    for (size_t units = 0; units < table.size(); ++units) {
      while (kSizeClasses[id].size < units * shm::kRefUnit) ++id;
      table[units] = id;
    }
    return table;
  }();
  return kByUnits[(size + shm::kRefUnit - 1) / shm::kRefUnit];
}

}  // namespace larder::store
