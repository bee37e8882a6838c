#pragma once

#include <cstdint>
#include <utility>

#include "shm/backoff.hpp"

namespace larder::server {

// Decides whether the loop, having run out of requests, goes on polling for a moment or sleeps.
class Spinner {
 public:
  // About the CPU time that sleeping and being woken takes, so that a spin that succeeds never
  // costs more than it saves, whatever the pace of requests.
  static constexpr int64_t kSpinUs = 6;

  void on_served(int64_t now_us) {
    // A request that is found late counts as a failure: it was sent while the loop had lost its
    // core, perhaps to the very client that it was waiting for.
    if (end_us_ != 0) now_us <= end_us_ + kSpinUs ? backoff_.on_success() : backoff_.on_failure();
    end_us_ = 0;
    has_just_served_ = true;
  }

  bool should_spin(int64_t now_us) {
    if (std::exchange(has_just_served_, false) && backoff_.should_try()) end_us_ = now_us + kSpinUs;
    if (end_us_ != 0 && now_us >= end_us_) {
      backoff_.on_failure();
      end_us_ = 0;
    }
    return end_us_ != 0;
  }

 private:
  shm::Backoff backoff_;
  int64_t end_us_ = 0;  // of the spin under way, or 0
  bool has_just_served_ = false;
};

}  // namespace larder::server
