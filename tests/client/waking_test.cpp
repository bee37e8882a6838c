// No request is left waiting for a daemon that sleeps, and none is signalled needlessly.
#include <gtest/gtest.h>

#include "shm/random.hpp"
#include "tests/support/raw_client.hpp"

namespace larder::test {
namespace {

using namespace std::chrono_literals;

constexpr shm::Record post_numbered(uint64_t number) {
  return {.number = number,
          .op = shm::Op::kSet,
          .flags = shm::kPost,
          .key_size = 1,
          .time = shm::kNoDeadline};
}

// Posts as the library does, at about one a millisecond. Returns how many needed no signal.
int unsignalled_posts(const RawClient& client, uint64_t count) {
  shm::Channel& channel = client.channel();
  int unsignalled = 0;
  for (uint64_t number = 1; number <= count; ++number) {
    client.push_unsignalled(post_numbered(number));
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (channel.daemon_awake == 0) {
      channel.daemon_looks_soon != 0 ? void(++unsignalled) : client.signal();
    }
    std::this_thread::sleep_for(300us);
    require(wait_until([&] { return channel.finished == number; }), "a post was never applied");
  }
  return unsignalled;
}

TEST(PacedPosts, AreFoundWithoutASignalAndThenThePollingStops) {
  const Daemon daemon;
  Opening opening;
  opening.hello.features = shm::kStrings | shm::kPolledPosts;
  const RawClient client(daemon, opening);
  EXPECT_GT(unsignalled_posts(client, 1000), 0);
  EXPECT_TRUE(wait_until([&] {
    return client.channel().daemon_looks_soon == 0 && client.channel().daemon_awake == 0;
  }));
}

TEST(PacedPosts, AreNotPolledForIfTheClientAlwaysSignals) {
  const Daemon daemon;
  EXPECT_EQ(unsignalled_posts(RawClient(daemon), 200), 0);
}

// The gaps fall on both sides of the moments when the daemon stops spinning and stops polling.
TEST(PacedPosts, AreAppliedWithoutASyncAtEveryPace) {
  const Daemon daemon({"--hz", "1"});
  const Handle client = daemon.connect();
  shm::Random random(1);
  for (int count = 1; count <= 600; ++count) {
    require_ok(incr(client, "count", 1, LARDER_POST));
    ASSERT_TRUE(wait_until([&] { return get(client, "count") == std::to_string(count); })) << count;
    std::this_thread::sleep_for(std::chrono::microseconds(random.below(count % 2 == 0 ? 3500 : 9)));
  }
}

// The socket holds only a few hundred signals, and the daemon reads them in batches.
TEST(Signals, KeepComingThroughLongAfterTheSocketWouldHaveFilled) {
  const Daemon daemon;
  const RawClient client(daemon);
  for (uint64_t number = 1; number <= 2000; ++number) {
    ASSERT_TRUE(wait_until([&] { return client.channel().daemon_awake == 0; }));
    ASSERT_EQ(client.ask({.number = number, .op = shm::Op::kPing}), shm::Status::kOk);
  }
}

}  // namespace
}  // namespace larder::test
