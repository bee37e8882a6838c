// Where a thread reports its local reads. Every channel has room for one thread's reports, which is
// slot 0. With the feature kReaderSlots its memfd goes on with more, so that a thread that only
// reads needs no channel of its own, and no system call to start.
#pragma once

#include "shm/channel.hpp"

namespace larder::shm {

inline constexpr uint32_t kSlotsPerChannel = 32;

struct ReaderSlot {
  alignas(128) std::atomic<uint64_t> hits;
  std::atomic<uint64_t> misses;
  alignas(128) TouchQueue touches;
};

// The slots come a fixed way in, so that Channel can still grow.
inline constexpr size_t kReaderSlotsOffset = 1 << 20;
static_assert(sizeof(Channel) <= kReaderSlotsOffset);

// The size of a channel's memfd. Pages that nobody touches cost nothing.
constexpr size_t channel_size(Features features) {
  if ((features & kReaderSlots) == 0) return sizeof(Channel);
  return kReaderSlotsOffset + (kSlotsPerChannel - 1) * sizeof(ReaderSlot);
}

// One thread writes these, and the daemon collects them.
struct ReadReports {
  std::atomic<uint64_t>* hits = nullptr;
  std::atomic<uint64_t>* misses = nullptr;
  TouchQueue* touches = nullptr;
};

inline ReadReports reports_in(Channel& channel, uint32_t slot) {
  if (slot == 0) return {&channel.hits, &channel.misses, &channel.touches};
  char* const slots = reinterpret_cast<char*>(&channel) + kReaderSlotsOffset;
  ReaderSlot& found = reinterpret_cast<ReaderSlot*>(slots)[slot - 1];
  return {&found.hits, &found.misses, &found.touches};
}

}  // namespace larder::shm
