// The options of the C++ API that shorten a wait: max_wait and fail_fast.
#include <gtest/gtest.h>

#include <larder/larder.hpp>

#include "tests/client/api/fixture.hpp"

namespace larder {
namespace {

using namespace std::literals;

class WaitingTest : public testing::Test {
 protected:
  Client failing_fast(std::chrono::milliseconds timeout) {
    return *Client::open(
        {.socket = daemon.socket(), .timeout = timeout, .lazy_connect = true, .fail_fast = true});
  }

  test::Daemon daemon;
};

TEST_F(WaitingTest, MaxWaitBoundsTheWaitForAnothersValue) {
  const Client cache = open_client(daemon, 0);
  const auto ask = [&](std::chrono::milliseconds max_wait) {
    Answer<std::string> answer = Status();
    std::thread([&] {
      const auto make = [] { return "the waiter's"; };
      answer = cache.get_or_compute("k", 1h, make, {.lease = 5s, .max_wait = max_wait});
    }).join();
    return answer;
  };
  const auto hold = [&] {
    EXPECT_EQ(ask(0ms).code(), LARDER_UNAVAILABLE);
    const auto start = std::chrono::steady_clock::now();
    EXPECT_EQ(ask(50ms).code(), LARDER_UNAVAILABLE);
    EXPECT_GE(std::chrono::steady_clock::now() - start, 45ms);
    return "the holder's";
  };
  // Nobody else has the lease, so the holder need not wait.
  EXPECT_EQ(*cache.get_or_compute("k", 1h, hold, {.max_wait = 0ms}), "the holder's");
  EXPECT_EQ(*ask(0ms), "the holder's");
  EXPECT_EQ(*ask(std::chrono::milliseconds::max()), "the holder's");
  EXPECT_EQ(ask(-1ms).code(), LARDER_INVALID_ARGUMENT);
}

TEST_F(WaitingTest, FailFastDoesNotWaitForARestart) {
  const Client attached = failing_fast(test::kPatience);
  ASSERT_TRUE(attached.set("k", "v"));
  daemon.kill();
  const Client fresh = failing_fast(test::kPatience);
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(attached.incr("n").code(), LARDER_UNAVAILABLE);
  EXPECT_EQ(fresh.incr("n").code(), LARDER_UNAVAILABLE);
  EXPECT_LT(std::chrono::steady_clock::now() - start, test::kPatience) << "a call timed out";
  EXPECT_EQ(*attached.get("k"), "v");

  daemon.start();
  EXPECT_TRUE(test::wait_until([&] { return attached.ping() && fresh.ping(); }));
  EXPECT_EQ(attached.incr("n")->value, 1);
}

TEST_F(WaitingTest, FailFastWaitsOnceForAStoppedDaemon) {
  const Client cache = failing_fast(200ms);
  ASSERT_TRUE(test::wait_until([&] { return cache.set("k", "v").ok(); }));
  daemon.process().pause();
  EXPECT_EQ(cache.set("first", "v").code(), LARDER_OUTCOME_UNKNOWN);
  // Without fail_fast these would be queued and time out too, and be applied later.
  EXPECT_EQ(cache.set("second", "v").code(), LARDER_UNAVAILABLE);
  EXPECT_EQ(cache.get_or_compute("second", 1h, [] { return "v"; }).code(), LARDER_UNAVAILABLE);
  EXPECT_EQ(*cache.get("k"), "v");

  daemon.process().resume();
  EXPECT_TRUE(test::wait_until([&] { return cache.set("third", "v").ok(); }));
  EXPECT_TRUE(cache.exists("second").miss());
}

}  // namespace
}  // namespace larder
