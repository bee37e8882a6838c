#pragma once

#include <algorithm>
#include <cstdint>

namespace larder::shm {

// Decides whether to wait actively for the other process, by spinning or polling. That saves a
// wake-up when the other side comes in time, and is wasted when requests are far apart or no core
// is free. Each failure doubles the number of occasions that are then skipped, and each success
// takes a quarter off, so trying dies out unless about seven tries in ten succeed. It never stops
// altogether: one try in kMostSkipped notices when the load has changed.
class Backoff {
 public:
  static constexpr uint32_t kMostSkipped = 255;

  bool should_try() {
    if (skips_left_ == 0) return true;
    --skips_left_;
    return false;
  }
  void on_success() { next_skips_ = next_skips_ * 3 / 4; }
  void on_failure() {
    skips_left_ = next_skips_;
    next_skips_ = std::min(2 * next_skips_ + 1, kMostSkipped);
  }

 private:
  uint32_t skips_left_ = 0;
  uint32_t next_skips_ = 0;
};

}  // namespace larder::shm
