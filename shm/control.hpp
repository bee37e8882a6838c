// The control page tells clients which segment is current, and whether a daemon serves it. The
// daemon writes it. Fields are only ever added.
//
// There are two. One is the file `control` in `dir`, which a successor can reach even if the
// segment is gone. But a file can be truncated, and that kills whoever has it mapped. So the
// segment holds another, and a client that knows of that one only ever reads the file with pread().
#pragma once

#include <linux/futex.h>
#include <pthread.h>

#include <atomic>
#include <cstdint>

#include "shm/segment.hpp"

namespace larder::shm {

inline constexpr size_t kControlPageSize = 4096;

// While no daemon is present, a client goes on reading only if it has checked within this time
// that its segment has been neither removed nor replaced. A daemon with a new segment waits this
// long before it serves.
inline constexpr int64_t kRecheckUs = 10'000;

struct ControlPage {
  // Rises whenever a daemon enters service or withdraws its segment.
  std::atomic<uint64_t> epoch;
  std::atomic<uint64_t> segment_id;  // 0: none
  // These four are for the daemon and its successor alone.
  std::atomic<uint64_t> next_segment_id;  // a finished segment about to be renamed into place
  std::atomic<uint64_t> maxmemory;        // as last in force
  // Used only in the segment's page: which `dir` the segment was served with, and which control
  // file clients were given.
  std::atomic<uint64_t> dir_hash;
  std::atomic<uint64_t> control_inode;

  // A robust mutex that the daemon holds while it serves. If the daemon dies, the kernel clears the
  // owner's thread id from the mutex's first word.
  alignas(64) pthread_mutex_t presence;

  // Only a hint. A client knows for sure that a daemon has finished with its channel only when
  // the socket hangs up.
  bool daemon_present() const {
    const auto* word = reinterpret_cast<const std::atomic<uint32_t>*>(&presence);
    return (word->load(std::memory_order_relaxed) & FUTEX_TID_MASK) != 0;
  }
};
static_assert(sizeof(ControlPage) == 128);

template <class Segment>
auto& control_page_in(Segment& segment) {
  return *at<ControlPage>(segment, kControlPageOffset / kRefUnit);
}

}  // namespace larder::shm
