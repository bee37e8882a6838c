// The APCu functions raise one warning for each kind of failure in an outage.
#pragma once

#include <chrono>

#include "zend.hpp"

namespace larder_php {

class Warnings {
 public:
  void on_failure(larder_status status, const char* message);
  // A successful write ends only an outage of the daemon, since a full cache takes some writes too.
  void on_write() { warned_ &= ~bit_of(LARDER_UNAVAILABLE); }

  // Raises the warnings of a batch of writes after it. An error handler may throw, and the rest of
  // the batch's keys would then be neither written nor marked as outdated.
  template <class Batch>
  void defer_during(Batch batch) {
    ++batches_;
    batch();
    if (--batches_ == 0 && deferred_ != nullptr) raise_deferred();
  }
  // A fatal error may have cut a batch short.
  void on_request_end() {
    batches_ = 0;
    deferred_ = nullptr;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kQuietEndsOutage{60};

  static uint32_t bit_of(larder_status status) {
    return 1U << (status == LARDER_OUTCOME_UNKNOWN ? LARDER_UNAVAILABLE : status);
  }

  void raise_deferred();

  int batches_ = 0;                // under way, in all of the request's fibers
  HashTable* deferred_ = nullptr;  // messages, in the request's memory
  uint32_t warned_ = 0;
  Clock::time_point last_failure_;
};

}  // namespace larder_php
