// A small hash's index, which lets a reader go straight to a field instead of passing the entries
// before it, each perhaps in another cache line.
//
// It has 16 bits for each entry. The low bits are the entry's offset, and the bits that the offset
// does not need hold part of a digest of the entry's name.
#pragma once

#include <cstring>

#include "shm/hashing.hpp"

namespace larder::shm {

class FieldIndex {
 public:
  using Slot = uint16_t;

  // For entries that take this many bytes.
  explicit FieldIndex(size_t entries_size)
      : offset_mask_(
            static_cast<Slot>(~uint32_t{0} >> std::countl_zero<uint32_t>(entries_size | 1))) {}

  Slot slot_for(std::string_view name, size_t offset) const {
    return static_cast<Slot>((digest_of(name) & ~offset_mask_) | offset);
  }

  // The first slot from `first` on whose entry may have this name, or else a number past the last
  // slot. It loads up to 30 bytes past the slots.
  size_t candidate(std::string_view slots, std::string_view name, size_t first) const {
    const Slot wanted = slot_for(name, 0);
    for (; first < slots.size() / sizeof(Slot); first += kGroup) {
      const uint32_t matches = matches_in(slots.data() + first * sizeof(Slot), wanted);
      if (matches != 0) return first + std::countr_zero(matches);
    }
    return first;
  }

  size_t offset_at(std::string_view slots, size_t index) const {
    return slot_at(slots.data(), index) & offset_mask_;
  }

  static Slot slot_at(const char* slots, size_t index) {
    Slot slot = 0;
    std::memcpy(&slot, slots + index * sizeof slot, sizeof slot);
    return slot;
  }

 private:
  static constexpr size_t kGroup = 16;

  // Four bytes and the size tell most names apart, with no loop. A clash costs one comparison.
  static Slot digest_of(std::string_view name) {
    if (name.empty()) return 0;
    const auto byte = [&](size_t index) -> uint64_t { return static_cast<uint8_t>(name[index]); };
    const size_t last = name.size() - 1;
    const uint64_t sample = byte(0) | byte(last / 2) << 8 | byte(last - (last != 0)) << 16 |
                            byte(last) << 24 | uint64_t{last} << 32;
    return static_cast<Slot>(sample * 0x9e37'79b9'7f4a'7c15 >> 48);
  }

  // A bit for each of kGroup slots that has this digest.
  uint32_t matches_in(const char* group, Slot wanted) const {
#ifdef __SSE2__
    const auto half = [&](int index) {
      const __m128i slots = _mm_loadu_si128(reinterpret_cast<const __m128i*>(group) + index);
      const __m128i digests =
          _mm_andnot_si128(_mm_set1_epi16(static_cast<int16_t>(offset_mask_)), slots);
      return _mm_cmpeq_epi16(digests, _mm_set1_epi16(static_cast<int16_t>(wanted)));
    };
    return static_cast<uint32_t>(_mm_movemask_epi8(_mm_packs_epi16(half(0), half(1))));
#else
    uint32_t matches = 0;
    for (size_t index = 0; index < kGroup; ++index) {
      matches |= static_cast<uint32_t>((slot_at(group, index) & ~offset_mask_) == wanted) << index;
    }
    return matches;
#endif
  }

  Slot offset_mask_;
};

}  // namespace larder::shm
