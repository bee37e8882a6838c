#pragma once

#include <cstdint>

namespace larder::store {

class Clock {
 public:
  virtual ~Clock() = default;
  virtual int64_t unix_ms() const = 0;       // for deadlines; may step either way
  virtual int64_t monotonic_us() const = 0;  // for everything else
};

// How long a step of background work may take. Work checks it between small units, so it is soft.
class Budget {
 public:
  Budget(const Clock& clock, int64_t microseconds)
      : clock_(&clock), end_us_(clock.monotonic_us() + microseconds) {}

  bool spent() const { return clock_->monotonic_us() >= end_us_; }

 private:
  const Clock* clock_;
  int64_t end_us_;
};

}  // namespace larder::store
