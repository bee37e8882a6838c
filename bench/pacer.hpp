#pragma once

#include <algorithm>
#include <thread>

#include "bench/bench.hpp"

namespace larder::bench {

// Spaces requests evenly in time.
class Pacer {
 public:
  // A sleep overshoots by tens of microseconds, but spinning takes a core from the others.
  enum Waiting : uint8_t { kSleeping, kSpinning };

  Pacer(std::chrono::microseconds gap, Waiting waiting) : gap_(gap), waiting_(waiting) {}

  // Returns when the next request is due. Lost time is not made up, since that would be a burst.
  void wait() {
    due_ = std::max(due_ + gap_, Clock::now());
    if (waiting_ == kSleeping) std::this_thread::sleep_until(due_);
    while (Clock::now() < due_) {
    }
  }

 private:
  std::chrono::microseconds gap_;
  Waiting waiting_;
  Clock::time_point due_ = Clock::now();
};

}  // namespace larder::bench
