// What running clients see when someone removes or overwrites the daemon's files.
#include <fcntl.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/support/calls.hpp"

namespace larder::test {
namespace {

namespace fs = std::filesystem;

// It reads all the while, so it has always just made sure that its segment is still there.
void expect_no_old_value_after(const std::function<void(const Daemon&)>& wipe) {
  Daemon daemon({"--persistence", "none"});
  const Handle running = daemon.connect();
  std::atomic<int> acknowledged = 0;
  std::atomic<int> old_values = 0;
  std::atomic<int> last_seen = 0;
  require_ok(set(running, "round", "0"));
  const std::jthread reader([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const int least = acknowledged;
      const std::string value = get(running, "round");
      if (value.starts_with('(')) continue;
      last_seen = std::stoi(value);
      old_values += last_seen < least ? 1 : 0;
    }
  });
  for (int round = 1; round <= 5; ++round) {
    round % 2 == 0 ? daemon.kill() : void(daemon.stop());
    wipe(daemon);
    daemon.start();
    require_ok(set(daemon.connect(), "round", std::to_string(round)));
    acknowledged = round;
    ASSERT_TRUE(wait_until([&] { return last_seen == round || old_values != 0; }));
  }
  EXPECT_EQ(old_values, 0);
}

TEST(RunningReader, FollowsAWipeOfDirAndTheSegment) {
  expect_no_old_value_after([](const Daemon& daemon) {
    fs::remove_all(daemon.dir());
    fs::remove(daemon.segment());
  });
}

TEST(RunningReader, LeavesASegmentThatWasMovedAway) {
  for (void (*harm)(const std::string& control) : {
           +[](const std::string& /*control*/) {},
           +[](const std::string& control) { fs::remove(control); },
           +[](const std::string& control) { fs::resize_file(control, 0); },
       }) {
    int copies = 0;
    expect_no_old_value_after([&](const Daemon& daemon) {
      fs::rename(daemon.segment(), numbered(daemon.segment(), ++copies));
      harm(daemon.dir() + "/control");
    });
  }
}

TEST(RunningReader, LeavesASegmentWhoseSuccessorHasBeenWithdrawn) {
  Daemon daemon;
  const Handle idle = daemon.connect();
  require_ok(set(idle, "deleted", "v"));
  ASSERT_EQ(daemon.stop(), 0);
  fs::rename(daemon.segment(), daemon.segment() + ".old");
  daemon.start({"--keep-segment", "no"});
  require_ok(del(daemon.connect(), "deleted"));
  ASSERT_EQ(daemon.stop(), 0);
  EXPECT_EQ(larder_exists(idle.get(), "deleted", 7), LARDER_UNAVAILABLE);
}

TEST(RunningReader, OutlivesATruncatedControlFile) {
  Daemon daemon;
  const Handle client = daemon.connect();
  const std::string control = daemon.dir() + "/control";
  require_ok(set(client, "k", "v"));
  const std::string first = read_file(control);
  daemon.restart();

  fs::resize_file(control, 0);
  EXPECT_EQ(get(client, "k"), "v");
  EXPECT_EQ(incr(client, "n"), LARDER_OK);
  fs::resize_file(control, 0);
  ASSERT_EQ(daemon.stop(), 0) << daemon.log();
  fs::resize_file(control, 0);
  EXPECT_EQ(get(client, "k"), "v");

  std::ofstream(control) << first;
  EXPECT_EQ(get(client, "k"), "v");
  daemon.start();
  EXPECT_EQ(daemon.info("last_start"), "warm");
  EXPECT_EQ(incr(client, "n"), LARDER_OK);
  EXPECT_EQ(get(client, "n"), "2");
}

TEST(EmptiedDir, DoesNotCostAnIntactSegment) {
  for (const char* mode : {"none", "snapshot", "journal"}) {
    SCOPED_TRACE(mode);
    Daemon daemon({"--persistence", mode, "--load-stale-snapshot", "no"});
    const Handle client = daemon.connect();
    require_ok(set(client, "k", "v"));
    ASSERT_EQ(daemon.stop(), 0);
    fs::remove_all(daemon.dir());
    daemon.start();
    EXPECT_EQ(daemon.info("last_start"), "warm");
    EXPECT_EQ(get(client, "k"), "v");
    EXPECT_EQ(incr(client, "n"), LARDER_OK);

    ASSERT_EQ(daemon.stop(), 0);
    fs::remove(daemon.segment());
    daemon.start();
    EXPECT_EQ(get(client, "k"), mode == std::string("none") ? kMissing : "v");
  }
}

TEST(SegmentOfAnEarlierStart, IsNotTakenOver) {
  Daemon daemon({"--persistence", "none"});
  require_ok(set(daemon.connect(), "deleted", "v"));
  ASSERT_EQ(daemon.stop(), 0);
  fs::rename(daemon.segment(), daemon.segment() + ".old");
  daemon.start();
  ASSERT_EQ(daemon.stop(), 0);
  fs::rename(daemon.segment() + ".old", daemon.segment());
  daemon.start();
  EXPECT_EQ(get(daemon.connect(), "deleted"), kMissing);
}

TEST(SegmentOfAnEarlierStart, IsNotTakenOverBesideLaterFiles) {
  Daemon daemon;
  require_ok(set(daemon.connect(), "k", "old"));
  ASSERT_EQ(daemon.stop(), 0);
  fs::rename(daemon.segment(), daemon.segment() + ".old");
  daemon.start();
  require_ok(set(daemon.connect(), "k", "new"));
  ASSERT_EQ(daemon.stop(), 0);
  fs::remove(daemon.dir() + "/control");
  fs::rename(daemon.segment() + ".old", daemon.segment());
  daemon.start();
  EXPECT_EQ(get(daemon.connect(), "k"), "new");
}

// As a program does that turns itself into a daemon.
TEST(ProgramThatReusesEveryDescriptor, KeepsItsOwnWhenTheHandleCloses) {
  constexpr int kFirst = 3;
  constexpr int kLast = 63;
  const Daemon daemon;
  Handle client = daemon.connect();
  require_ok(set(client, "k", "v"));
  Process child = Process::fork([&] {
    const int own = open("/dev/null", O_RDONLY);
    for (int fd = kFirst; fd <= kLast; ++fd) dup2(own, fd);
    require(get(client, "k") == "v", "read");
    require_ok(set(client, "k", "w"));
    client.reset();
    for (int fd = kFirst; fd <= kLast; ++fd) require(fcntl(fd, F_GETFD) >= 0, "it was closed");
    return 0;
  });
  EXPECT_EQ(child.wait(), 0);
}

}  // namespace
}  // namespace larder::test
