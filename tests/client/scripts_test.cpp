// Scripts beside posts, other processes, the read-only socket and a daemon that dies.
#include <gtest/gtest.h>

#include <future>

#include "tests/support/calls.hpp"

namespace larder::test {
namespace {

// The longest limit, so that a busy machine stops no script.
const Flags kPatientWithScripts = {"--script-time-limit", "20s"};

larder_status eval(const Handle& client, std::string_view script) {
  return larder_eval(client.get(), script.data(), script.size(), nullptr, 0, nullptr, 0, nullptr);
}

// It loses counts unless nothing comes between its read and its write.
constexpr std::string_view kReadThenWrite =
    "redis.call('set', 'count', (redis.call('get', 'count') or 0) + 1)";

TEST(Scripts, RunAfterTheThreadsEarlierPosts) {
  const Daemon daemon(kPatientWithScripts);
  const Handle client = daemon.connect();
  for (int round = 1; round <= 20; ++round) {
    for (int i = 0; i < 500; ++i) require_ok(incr(client, "posted", 1, LARDER_POST));
    require_ok(eval(client, "redis.call('set', 'seen', redis.call('get', 'posted'))"));
    ASSERT_EQ(get(client, "seen"), std::to_string(round * 500));
  }
}

TEST(Scripts, FromSeveralProcessesLoseNoCount) {
  const Daemon daemon(kPatientWithScripts);
  const Handle client = daemon.connect();
  std::vector<Process> counters;
  counters.reserve(4);
  for (const bool by_script : {true, true, true, false}) {
    counters.push_back(Process::fork([&] {
      for (int i = 0; i < 500; ++i)
        require_ok(by_script ? eval(client, kReadThenWrite) : incr(client, "count"));
      return 0;
    }));
  }
  for (Process& counter : counters) EXPECT_EQ(counter.wait(), 0);
  EXPECT_EQ(get(client, "count"), "2000");
}

TEST(Scripts, AreRefusedOnTheReadOnlySocket) {
  const Scratch scratch = Scratch::on_disk();
  const Daemon daemon({"--readonly-socket", scratch / "read-only.sock"});
  Handle reader;
  require_ok(open_client(scratch / "read-only.sock", reader));
  EXPECT_EQ(eval(reader, "return 1"), LARDER_PERMISSION_DENIED);
  EXPECT_EQ(eval(reader, kReadThenWrite), LARDER_PERMISSION_DENIED);
  // One this long comes in pieces, which take another path.
  EXPECT_EQ(eval(reader, std::string(100'000, ' ').append(kReadThenWrite)),
            LARDER_PERMISSION_DENIED);
  EXPECT_EQ(get(reader, "count"), kMissing);
  EXPECT_EQ(larder_ping(reader.get()), LARDER_OK);
}

TEST(Scripts, UnderWayAtAKillApplyNothingAndAreNotSentAgain) {
  Daemon daemon(kPatientWithScripts);
  const Handle client = daemon.connect();
  require_ok(set(client, "count", "5"));
  require_ok(set(client, "kept", "v"));
  auto outcome = std::async(std::launch::async, [&] {
    return eval(client,
                "redis.call('incr', 'count') redis.call('del', 'kept') "
                "redis.log(redis.LOG_WARNING, 'half' .. 'way') while true do end");
  });
  ASSERT_TRUE(wait_until([&] { return contains(daemon.log(), "halfway"); }));
  EXPECT_EQ(get(client, "count"), "5") << "a reader saw part of a script";
  daemon.kill();
  daemon.start();
  EXPECT_EQ(outcome.get(), LARDER_OUTCOME_UNKNOWN);
  require_ok(eval(client, kReadThenWrite));
  EXPECT_EQ(get(client, "count"), "6");
  EXPECT_EQ(get(client, "kept"), "v");
}

}  // namespace
}  // namespace larder::test
