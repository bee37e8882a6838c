// Two readers and a writer, each a process, while the test disturbs the cache.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <functional>

#include "tests/support/calls.hpp"

namespace larder::test {

// `read` and `write` go on until `done`, which they share with this process. Repeats `disturb`
// until has_raced() says that each has had a fair share of the race.
inline void run_race(const std::function<int()>& read, const std::function<int()>& write,
                     std::atomic<bool>& done, const std::function<void(int round)>& disturb,
                     const std::function<bool()>& has_raced) {
  std::array children = {Process::fork(read), Process::fork(read), Process::fork(write)};
  int round = 0;
  EXPECT_TRUE(wait_until([&] {
    disturb(round++);
    return !std::ranges::all_of(children, &Process::running) || (round >= 4 && has_raced());
  }));
  done = true;
  for (Process& child : children) EXPECT_EQ(child.wait(), 0);
}

}  // namespace larder::test
