// The 40-bit access word, which eviction ranks keys by.
//
//   recency:    | minutes: 16 | fraction of a minute: 22          | kind: 2 |
//   frequency:  | minutes: 16 | fraction: 14        | counter: 8 | kind: 2 |
//   queued:     | minutes: 16 | fraction: 14        | place: 8   | kind: 2 |
//
// Stamps come from the daemon's own clock, which ticks every 14 us, stands still while no daemon
// runs, and ignores the wall clock. They wrap after 45 days.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace larder::shm {

using Access = uint64_t;

inline constexpr Access kAccessMask = (uint64_t{1} << 40) - 1;

// A word's lowest two bits say which of the three layouts above it has. kModification is never
// found there. It only appears in the segment's AccessRule, where it tells readers that keys have
// recency words which only writes refresh, as the LRM policies need.
enum class AccessKind : uint32_t { kRecency = 0, kFrequency = 1, kQueued = 2, kModification = 3 };

inline constexpr uint64_t kTicksPerMinute = uint64_t{1} << 22;
inline constexpr uint64_t kStampMask = (kTicksPerMinute << 16) - 1;
inline constexpr uint32_t kInitialCounter = 5;
inline constexpr uint32_t kMaxCounter = 255;

constexpr uint64_t ticks_in(uint64_t microseconds) {
  constexpr uint64_t kMinute = 60'000'000;
  return microseconds / kMinute * kTicksPerMinute +
         microseconds % kMinute * kTicksPerMinute / kMinute;
}

constexpr AccessKind kind_of(Access access) { return static_cast<AccessKind>(access & 3); }

constexpr Access recency_word(uint64_t clock) { return (clock & kStampMask) << 2; }

constexpr Access counted_word(AccessKind kind, uint64_t clock, uint32_t counter) {
  return recency_word((clock & ~uint64_t{0xff}) | counter) | static_cast<uint32_t>(kind);
}

constexpr uint64_t stamp_of(Access access) {
  return kind_of(access) == AccessKind::kRecency ? access >> 2 : access >> 10 << 8;
}

// `clock` is no earlier than the stamp.
constexpr uint64_t idle_ticks(Access access, uint64_t clock) {
  return (clock - stamp_of(access)) & kStampMask;
}

// The published clock trails the daemon's, so to a reader a stamp may lie a little ahead of it.
constexpr bool stamped_before(Access access, uint64_t published_clock) {
  constexpr uint64_t kMaxLead = 4 * kTicksPerMinute;
  const uint64_t latest = kind_of(access) == AccessKind::kRecency ? 0 : 0xff;
  return ((stamp_of(access) + latest - published_clock) & kStampMask) > kMaxLead;
}

// The LFU counter, less one for each `decay_time` minute boundaries crossed since its stamp.
constexpr uint32_t decayed_counter(Access access, uint64_t clock, uint32_t decay_time) {
  if (kind_of(access) != AccessKind::kFrequency) return kInitialCounter;
  const uint32_t counter = (access >> 2) & 0xff;
  const uint32_t minutes = (clock / kTicksPerMinute - stamp_of(access) / kTicksPerMinute) & 0xffff;
  if (minutes == 0 || decay_time == 0) return counter;
  return counter - std::min(counter, minutes / decay_time);
}

// An access raises `counter` one time in this many.
constexpr uint64_t increment_odds(uint32_t counter, uint32_t log_factor) {
  return uint64_t{std::max(counter, kInitialCounter) - kInitialCounter} * log_factor + 1;
}

// Where a key stands in S3-FIFO's queues.
struct Place {
  static constexpr uint32_t kMaxHits = 3;

  uint8_t hits : 2 = 0;
  uint8_t in_main : 1 = 0;
  // The key's entry in the queue has the same ticket. An entry with another is left over from an
  // earlier key of the same name.
  uint8_t ticket : 5 = 0;
};

constexpr Place place_of(Access access) {
  if (kind_of(access) != AccessKind::kQueued) return {};
  return std::bit_cast<Place>(static_cast<uint8_t>(access >> 2));
}

constexpr Access queued_word(uint64_t clock, Place place) {
  return counted_word(AccessKind::kQueued, clock, std::bit_cast<uint8_t>(place));
}

}  // namespace larder::shm
