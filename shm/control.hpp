// The control page: a small file in `dir` that is never replaced, so every client that has ever
// attached can see which segment is current. The daemon writes it. Fields are only ever added.
#pragma once

#include <linux/futex.h>
#include <pthread.h>

#include <atomic>
#include <cstdint>

namespace larder::shm {

inline constexpr size_t kControlPageSize = 4096;

struct ControlPage {
  // Rises whenever a daemon enters service or withdraws its segment.
  std::atomic<uint64_t> epoch;
  std::atomic<uint64_t> segment_id;  // 0: none
  // These two are for the daemon and its successor alone.
  std::atomic<uint64_t> next_segment_id;  // a whole segment that is about to take the name
  std::atomic<uint64_t> maxmemory;        // as last in force

  // Robust, and held by the daemon while it serves: if it dies, the kernel marks the first word.
  alignas(64) pthread_mutex_t presence;

  // A hint. Only the hang-up of its socket proves that a daemon is done with a channel.
  bool daemon_present() const {
    const auto* word = reinterpret_cast<const std::atomic<uint32_t>*>(&presence);
    return (word->load(std::memory_order_relaxed) & FUTEX_TID_MASK) != 0;
  }
};
static_assert(sizeof(ControlPage) == 128);

}  // namespace larder::shm
