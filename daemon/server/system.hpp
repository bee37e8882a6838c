// The real clock and real randomness, which the layers below are handed.
#pragma once

#include <chrono>
#include <random>

#include "daemon/store/clock.hpp"

namespace larder::server {

class SystemClock final : public store::Clock {
 public:
  int64_t unix_ms() const override {
    return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
  }
  int64_t monotonic_us() const override {
    return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  }
};

// Never zero.
inline uint64_t random_word() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>(1)(source);
}

}  // namespace larder::server
