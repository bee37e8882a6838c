// From a key to its slots. Tables grow by linear hashing: one bucket splits at a time.
#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#define XXH_INLINE_ALL
#include <xxhash.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "shm/segment.hpp"

namespace larder::shm {

// 48 bits, so that a touch can carry a whole hash: 32 choose the bucket, and 8 are the tag.
inline constexpr uint64_t kHashMask = (uint64_t{1} << 48) - 1;

inline uint64_t hash_key(std::string_view key, uint64_t seed) {
  return XXH3_64bits_withSeed(key.data(), key.size(), seed) & kHashMask;
}

constexpr uint8_t tag_of(uint64_t hash) {
  const auto tag = static_cast<uint8_t>(hash >> 32);
  return tag + (tag == 0);
}

// The hash bits that the split buckets of a table use; the others use one fewer.
constexpr uint32_t wide_mask(uint32_t bucket_count) {
  return ~uint32_t{0} >> std::countl_zero(bucket_count);
}

constexpr uint32_t home_of(uint64_t hash, uint32_t bucket_count) {
  const uint32_t mask = wide_mask(bucket_count);
  const uint32_t wide = static_cast<uint32_t>(hash) & mask;
  // Arithmetic, because a branch here could not be predicted.
  return wide & (mask >> static_cast<int>(wide >= bucket_count));
}

// The bucket that `index` splits from and merges into.
constexpr uint32_t parent_of(uint32_t index) { return index - std::bit_floor(index); }

// The scan cursor after `cursor`, whose bucket is home_of(cursor); zero at the end. Counting from
// the top bit down keeps both halves of a split bucket adjacent, so a scan misses nothing even if
// the table is resized meanwhile.
constexpr uint32_t next_cursor(uint32_t cursor, uint32_t bucket_count) {
  const uint32_t wide = wide_mask(bucket_count);
  const bool split = ((cursor & wide) | ((wide >> 1) + 1)) < bucket_count;
  const uint32_t mask = split ? wide : wide >> 1;
  const uint32_t top_zero = std::bit_floor(~cursor & mask);
  return top_zero == 0 ? 0 : (cursor & (top_zero - 1)) | top_zero;
}

// A bit for each slot that has this tag.
inline uint32_t slots_tagged(const Bucket& bucket, uint8_t tag) {
#ifdef __SSE2__
  const __m128i tags = _mm_load_si128(reinterpret_cast<const __m128i*>(&bucket));
  const auto equal = _mm_movemask_epi8(_mm_cmpeq_epi8(tags, _mm_set1_epi8(static_cast<char>(tag))));
  return static_cast<uint32_t>(equal) & ((1U << Bucket::kSlots) - 1);
#else
  uint32_t slots = 0;
  for (int slot = 0; slot < Bucket::kSlots; ++slot) {
    slots |= static_cast<uint32_t>(bucket.tags[slot].load(std::memory_order_relaxed) == tag)
             << slot;
  }
  return slots;
#endif
}

inline uint32_t used_slots(const Bucket& bucket) {
  return ~slots_tagged(bucket, 0) & ((1U << Bucket::kSlots) - 1);
}

}  // namespace larder::shm
