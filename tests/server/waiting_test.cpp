// When spinning is worth its cost.
#include <gtest/gtest.h>

#include "daemon/server/spinner.hpp"
#include "shm/backoff.hpp"

namespace larder::unit {
namespace {

using server::Spinner;
using shm::Backoff;

constexpr int kOccasions = 25'600;

// How many occasions are tried, if so many tries in ten succeed.
int tries(Backoff& backoff, int successes_in_ten) {
  int count = 0;
  for (int occasion = 0; occasion < kOccasions; ++occasion) {
    if (!backoff.should_try()) continue;
    count++ * 3 % 10 < successes_in_ten ? backoff.on_success() : backoff.on_failure();
  }
  return count;
}

TEST(Backoff, GivesUpWhileTriesFailAndComesBackWhenTheySucceed) {
  Backoff backoff;
  EXPECT_EQ(tries(backoff, 10), kOccasions);
  EXPECT_NEAR(tries(backoff, 0), 1.0 * kOccasions / Backoff::kMostSkipped, 10);
  EXPECT_LT(tries(backoff, 5), kOccasions / 20);
  EXPECT_GT(tries(backoff, 9), kOccasions * 8 / 10);
}

// The microseconds spent spinning for each request, when they come this far apart.
double spinning_at(int64_t gap_us, Spinner& spinner, int64_t& now_us) {
  int spun_us = 0;
  for (int request = 0; request < kOccasions; ++request) {
    const int64_t next_us = now_us + gap_us;
    spinner.on_served(now_us);
    for (; now_us < next_us && spinner.should_spin(now_us); ++now_us) ++spun_us;
    now_us = next_us;
  }
  return static_cast<double>(spun_us) / kOccasions;
}

TEST(Spinner, SpinsBetweenRequestsOnlyIfTheyAreClose) {
  Spinner spinner;
  int64_t now_us = 1;
  EXPECT_EQ(spinning_at(2, spinner, now_us), 2);
  for (const int64_t gap_us : {20, 100, 10'000}) {
    EXPECT_LT(spinning_at(gap_us, spinner, now_us), 0.1) << gap_us;
  }
  EXPECT_GT(spinning_at(2, spinner, now_us), 1.9);
}

}  // namespace
}  // namespace larder::unit
