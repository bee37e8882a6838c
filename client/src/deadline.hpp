#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>

#include "shm/segment.hpp"

namespace larder::client {

inline timespec to_timespec(std::chrono::nanoseconds span) {
  return {span / std::chrono::seconds(1), (span % std::chrono::seconds(1)).count()};
}

// When one call times out. The time starts at the call's first wait, so a call that never waits
// never reads the clock.
class Deadline {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Deadline(std::chrono::microseconds timeout) : timeout_(timeout) {}

  Clock::duration left() {
    const Clock::time_point now = Clock::now();
    if (end_ == kNotStarted) end_ = now + timeout_;
    return std::max(end_ - now, Clock::duration::zero());
  }
  std::chrono::microseconds length() const { return timeout_; }
  bool passed() { return left() == Clock::duration::zero(); }

  // What is left, but no more than `most`.
  timespec slice(Clock::duration most) { return to_timespec(std::min(left(), most)); }
  void nap(Clock::duration most) {
    const timespec span = slice(most);
    nanosleep(&span, nullptr);
  }

 private:
  static constexpr Clock::time_point kNotStarted{};

  std::chrono::microseconds timeout_;
  Clock::time_point end_ = kNotStarted;
};

inline int64_t clock_ms(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

// The time that a key with this deadline has left.
inline int64_t time_left_ms(int64_t deadline_ms) {
  if (deadline_ms == shm::kNoDeadline) return deadline_ms;
  return std::max<int64_t>(deadline_ms - clock_ms(CLOCK_REALTIME), 0);
}

}  // namespace larder::client
