#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace larder::test {

// Only a failure waits this long, so it allows for sanitizers on a busy machine.
inline constexpr std::chrono::milliseconds kPatience = std::chrono::seconds(30);

// Polls until `done()` holds. False if it still does not after `timeout`.
template <class Predicate>
[[nodiscard]] bool wait_until(Predicate done, std::chrono::milliseconds timeout = kPatience) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (auto pause = 100us; !done(); pause = std::min(pause * 2, 10'000us)) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

}  // namespace larder::test
