// The APCu functions raise one warning for each kind of failure in an outage.
#pragma once

#include <chrono>

#include "zend.hpp"

namespace larder_php {

class Warnings {
 public:
  void on_failure(larder_status status, const char* message);
  // A full cache takes some writes, so a write ends only an outage of the daemon.
  void on_write() { warned_ &= ~bit_of(LARDER_UNAVAILABLE); }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kQuietEndsOutage{60};

  static uint32_t bit_of(larder_status status) {
    return 1U << (status == LARDER_OUTCOME_UNKNOWN ? LARDER_UNAVAILABLE : status);
  }

  uint32_t warned_ = 0;
  Clock::time_point last_failure_;
};

}  // namespace larder_php
