// Where a thread reports its local reads. Every channel has room for one thread's reports, which is
// slot 0. With the feature kReaderSlots its memfd goes on with more, so that a thread that only
// reads needs no channel of its own, and no system call to start.
#pragma once

#include "shm/channel.hpp"
#include "shm/recording.hpp"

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

// With the feature kRecording, the memfd ends with a RecordingSlot for each reader slot.
constexpr size_t recording_slots_offset(Features features) {
  if ((features & kReaderSlots) == 0) return kReaderSlotsOffset;
  return kReaderSlotsOffset + (kSlotsPerChannel - 1) * sizeof(ReaderSlot);
}

inline RecordingSlot& recording_slot_in(Channel& channel, Features features, uint32_t slot) {
  char* const slots = reinterpret_cast<char*>(&channel) + recording_slots_offset(features);
  return reinterpret_cast<RecordingSlot*>(slots)[slot];
}

// The size of a channel's memfd. Pages that nobody touches cost nothing.
constexpr size_t channel_size(Features features) {
  const bool has_slots = (features & kReaderSlots) != 0;
  if ((features & kRecording) == 0) {
    return has_slots ? recording_slots_offset(features) : sizeof(Channel);
  }
  return recording_slots_offset(features) +
         (has_slots ? kSlotsPerChannel : 1) * sizeof(RecordingSlot);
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
