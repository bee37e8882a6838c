// Clients that fork, run threads, exit, die or stall, and a daemon that stalls on them.
#include <gtest/gtest.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <latch>

#include "tests/support/calls.hpp"
#include "tests/support/checked_value.hpp"

namespace larder::test {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMiB = size_t{1} << 20;

int count_up(const Handle& client, int times, unsigned flags = 0) {
  for (int i = 0; i < times; ++i) require_ok(incr(client, "count", 1, flags));
  return 0;
}

size_t mapped_channels() {
  const std::string maps = read_file("/proc/self/maps");
  size_t count = 0;
  for (size_t at = 0; (at = maps.find("larder-channel", at)) != std::string::npos; ++at) ++count;
  return count;
}

TEST(Fork, ParentAndChildrenWriteThroughOneHandle) {
  const Daemon daemon;
  Handle client = daemon.connect();
  count_up(client, 1000, LARDER_POST);
  const auto child = [&] {
    require(mapped_channels() == 0, "the child still maps its parent's channel");
    count_up(client, 1000);
    client.reset();
    return 0;
  };
  Process first = Process::fork(child);
  Process second = Process::fork(child);
  count_up(client, 1000);
  EXPECT_EQ(first.wait(), 0);
  EXPECT_EQ(second.wait(), 0);
  count_up(client, 1);
  EXPECT_EQ(get(client, "count"), "4001");
  EXPECT_EQ(daemon.info_number("dropped_connections"), 0);
}

TEST(Fork, IsSafeWhileOtherThreadsAttach) {
  const Daemon daemon;
  const Handle client = daemon.connect();
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer's allocator can be left locked by such a fork";
#endif
  const std::jthread attacher([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) std::thread([&] { larder_ping(client.get()); }).join();
  });
  for (int i = 0; i < 30; ++i) {
    ASSERT_EQ(Process::fork([&] { return count_up(client, 1); }).wait(), 0);
  }
  EXPECT_EQ(get(client, "count"), "30");
}

TEST(Fork, AParentsDeathIsNoticedWhileItsChildLives) {
  const Daemon daemon;
  const auto step = make_inherited<std::atomic<int>>();
  Process parent = Process::fork([&] {
    const Handle client = daemon.connect();
    if (fork() != 0) return pause();
    *step = 1;
    return wait_until([&] { return *step == 2; }) ? count_up(client, 1) : 1;
  });
  ASSERT_TRUE(wait_until([&] { return *step == 1; }));
  EXPECT_TRUE(settles_at_clients(daemon, 1));
  parent.kill();
  EXPECT_TRUE(settles_at_clients(daemon, 0));
  *step = 2;
  EXPECT_TRUE(wait_until([&] { return get(daemon.connect(), "count") == "1"; }));
}

TEST(Threads, FreeTheirChannelsAtExit) {
  const Daemon daemon;
  const Handle client = daemon.connect();
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) thread = std::jthread([&] { count_up(client, 200); });
  threads.clear();
  EXPECT_EQ(get(client, "count"), "1600");
  EXPECT_EQ(mapped_channels(), 1U);
  EXPECT_TRUE(settles_at_clients(daemon, 1));
}

TEST(Threads, SyncWaitsForThePostsOfLiveAndExitedThreads) {
  for (const bool exits : {false, true}) {
    Daemon daemon;
    const Handle client = daemon.connect(0, 300ms);
    std::latch posted(1);
    std::latch released(exits ? 0 : 1);
    std::jthread poster([&] {
      EXPECT_TRUE(wait_until([&] { return larder_ping(client.get()) == LARDER_OK; }));
      daemon.process().pause();
      count_up(client, 1000, LARDER_POST);
      posted.count_down();
      released.wait();
    });
    posted.wait();
    if (exits) poster.join();
    EXPECT_EQ(larder_sync(client.get()), LARDER_OUTCOME_UNKNOWN);
    daemon.process().resume();
    EXPECT_TRUE(wait_until([&] { return larder_sync(client.get()) == LARDER_OK; }));
    EXPECT_EQ(get(client, "count"), "1000");
    if (!exits) released.count_down();
  }
}

TEST(Threads, OutliveAHandleThatTheyUsed) {
  const Daemon daemon;
  Handle client = daemon.connect();
  std::latch used(2);
  std::latch reopened(1);
  const auto work = [&](int later_writes) {
    count_up(client, 100, LARDER_POST);
    used.count_down();
    reopened.wait();
    count_up(client, later_writes);
  };
  std::jthread idle(work, 0);
  std::jthread busy(work, 1);
  used.wait();
  client.reset();
  EXPECT_EQ(mapped_channels(), 0U);
  EXPECT_TRUE(settles_at_clients(daemon, 0));
  client = daemon.connect(1);  // perhaps at the old address
  reopened.count_down();
  busy.join();
  EXPECT_EQ(get(client, "count"), "1");
  EXPECT_EQ(get(daemon.connect(), "count"), "200");
}

TEST(Posts, AreAppliedAfterTheirClientHasDied) {
  Daemon daemon;
  Process poster = Process::fork([&] {
    const Handle client = daemon.connect();
    kill(daemon.process().pid(), SIGSTOP);
    count_up(client, 3000, LARDER_POST);
    require_ok(post(client, "long", make_checked("long", 1, 50'000)));
    return raise(SIGKILL);
  });
  EXPECT_EQ(poster.wait(), 128 + SIGKILL);
  daemon.process().resume();
  EXPECT_TRUE(settles_at_clients(daemon, 0));
  EXPECT_EQ(get(daemon.connect(), "count"), "3000");
  EXPECT_EQ(checked_version("long", get(daemon.connect(), "long", 50'000)), 1U);
}

TEST(Posts, OfOneThreadApplyInOrder) {
  const Daemon daemon;
  const Handle client = daemon.connect();
  std::string previous = make_checked("key", 0, 16);
  require_ok(post(client, "key", previous));
  // Each write holds only if the one before it came just before it.
  for (uint64_t version = 1; version <= 10'000; ++version) {
    const std::string value = make_checked("key", version, version % 200 == 1 ? 100'000 : 50);
    const larder_write write = {"key", 3, value.data(), value.size(), LARDER_NO_TTL};
    require_ok(larder_set_with(client.get(), &write, LARDER_POST | LARDER_IF_EQUAL, previous.data(),
                               previous.size()));
    previous = value;
  }
  EXPECT_EQ(larder_sync(client.get()), LARDER_OK);
  EXPECT_EQ(checked_version("key", get(client, "key")), 10'000U);
}

TEST(Posts, SyncReportsTheFirstFailureOnce) {
  const Daemon daemon({"--maxmemory", "2mb"});
  const Handle client = daemon.connect();
  std::thread([&] {
    require_ok(post(client, "text", "abc"));
    require_ok(incr(client, "text", 1, LARDER_POST));
    require_ok(post(client, "huge", std::string(3 * kMiB, 'x')));
    require_ok(post(client, "later", "v"));
  }).join();
  EXPECT_EQ(larder_sync(client.get()), LARDER_NOT_INTEGER);
  EXPECT_EQ(get(client, "later"), "v");
  require_ok(del(client, "absent", LARDER_POST));
  EXPECT_EQ(larder_sync(client.get()), LARDER_OK);
}

TEST(Posts, AFailedConditionHidesNoRefusal) {
  const Daemon daemon;
  const Handle client = daemon.connect();
  require_ok(set(client, "text", "abc"));
  require_ok(del(client, "text", LARDER_POST | LARDER_IF_EQUAL));
  EXPECT_EQ(larder_sync(client.get()), LARDER_CONDITION_FAILED);
  require_ok(del(client, "text", LARDER_POST | LARDER_IF_EQUAL));
  require_ok(incr(client, "text", 1, LARDER_POST));
  EXPECT_EQ(larder_sync(client.get()), LARDER_NOT_INTEGER);
}

TEST(Posts, LostWithTheDaemonAreReportedOnce) {
  Daemon daemon;
  const Handle client = daemon.connect();
  // A refusal that nobody has collected must not hide the loss.
  require_ok(post(client, "text", "abc"));
  require_ok(incr(client, "text", 1, LARDER_POST));
  require_ok(larder_ping(client.get()));
  daemon.process().pause();
  require_ok(post(client, "key", "v"));
  daemon.kill();
  daemon.start();
  EXPECT_EQ(set(client, "other", "v"), LARDER_OK);
  EXPECT_EQ(larder_sync(client.get()), LARDER_UNAVAILABLE);
  EXPECT_EQ(larder_sync(client.get()), LARDER_OK);
  EXPECT_EQ(get(client, "key"), kMissing);
}

TEST(StoppedDaemon, EveryWaitEndsAndSaysWhetherTheWriteMayApply) {
  Daemon daemon;
  const Handle client = daemon.connect(0, 200ms);
  daemon.process().pause();
  EXPECT_EQ(set(client, "queued", "v"), LARDER_OUTCOME_UNKNOWN);
  EXPECT_EQ(larder_ping(client.get()), LARDER_UNAVAILABLE);
  EXPECT_EQ(set(client, "cut off", std::string(kMiB, 'x')), LARDER_UNAVAILABLE);
  Handle late;
  EXPECT_EQ(open_client(daemon.socket(), late, false, 50ms), LARDER_UNAVAILABLE);

  daemon.process().resume();
  EXPECT_TRUE(wait_until([&] { return larder_ping(client.get()) == LARDER_OK; }));
  EXPECT_EQ(get(client, "queued"), "v");
  EXPECT_EQ(del(client, "cut off"), LARDER_MISS);
}

TEST(DyingClients, LeaveOnlyWholeValues) {
  const Daemon daemon;
  const Handle client = daemon.connect();
  const auto writes = make_inherited<std::atomic<uint64_t>>();
  std::vector<Process> stopped;
  for (uint64_t round = 0; round < 30; ++round) {
    const uint64_t before = *writes;
    Process writer = Process::fork([&] {
      const std::string value = make_checked("key", round, round % 3 == 0 ? 100 : 300'000);
      while (post(client, "key", value) == LARDER_OK) ++*writes;
      return 1;
    });
    ASSERT_TRUE(wait_until([&] { return *writes > before + 2; }));
    if (round % 2 == 0) {
      writer.kill();
    } else {
      stopped.emplace_back(std::move(writer)).pause();
    }
    ASSERT_TRUE(wait_until([&] { return exists(client, "key"); }));
    EXPECT_TRUE(checked_version("key", get(client, "key", 300'000)));
    count_up(client, 1);
  }
  stopped.clear();
  EXPECT_TRUE(settles_at_clients(daemon, 1));
  EXPECT_EQ(daemon.info_number("dropped_connections"), 0);
}

class LongestValue : public testing::Test {
 protected:
  void SetUp() override {
    struct statvfs room {};
    if (statvfs("/dev/shm", &room) != 0 || room.f_bavail * room.f_frsize < 200 * kMiB) {
      GTEST_SKIP() << "needs 200 MiB in /dev/shm";
    }
    daemon_ = std::make_unique<Daemon>(Flags{"--maxmemory", "160mb"});
    client_ = daemon_->connect();
  }

  // A child that sets "key" to 64 MiB of zeros, and stops itself on reaching byte `offset`. If it
  // is resumed, it exits with the call's status.
  Process stall_writer(size_t offset) {
    Process writer = Process::fork([&] {
      static char* value = nullptr;
      value = static_cast<char*>(
          mmap(nullptr, LARDER_MAX_VALUE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
      mprotect(value, offset, PROT_READ);
      signal(SIGSEGV, [](int) {
        raise(SIGSTOP);
        mprotect(value, LARDER_MAX_VALUE_SIZE, PROT_READ);
      });
      // NOLINTNEXTLINE(bugprone-string-constructor): the longest value is the point.
      return set(client_, "key", {value, LARDER_MAX_VALUE_SIZE});
    });
    siginfo_t how{};
    waitid(P_PID, writer.pid(), &how, WSTOPPED | WEXITED | WNOWAIT);
    require(how.si_code == CLD_STOPPED, "the writer did not stall");
    return writer;
  }

  std::unique_ptr<Daemon> daemon_;
  Handle client_;
};

TEST_F(LongestValue, RoundTripsUnderTheLongestKey) {
  const std::string key = make_checked("", 0, LARDER_MAX_KEY_SIZE);
  const std::string value = make_checked(key, 1, LARDER_MAX_VALUE_SIZE);
  ASSERT_EQ(set(client_, key, value), LARDER_OK) << larder_last_error();
  EXPECT_TRUE(get(client_, key, value.size()) == value);

  std::string taken(value.size(), '\0');
  size_t size = 0;
  const auto take = [&](size_t room) {
    return larder_getdel(client_.get(), key.data(), key.size(), taken.data(), room, &size);
  };
  EXPECT_EQ(take(value.size() - 1), LARDER_BUFFER_TOO_SMALL);
  EXPECT_EQ(size, value.size());
  EXPECT_EQ(take(value.size()), LARDER_OK);
  EXPECT_TRUE(taken == value);
  EXPECT_FALSE(exists(client_, key));
}

TEST_F(LongestValue, AWriterKilledHalfWayChangesNothing) {
  require_ok(set(client_, "key", "old"));
  stall_writer(32 * kMiB).kill();
  EXPECT_TRUE(settles_at_clients(*daemon_, 1));
  EXPECT_EQ(get(client_, "key"), "old");
}

TEST_F(LongestValue, AWriterStoppedHalfWayBlocksNobodyAndCanFinish) {
  Process writer = stall_writer(32 * kMiB);
  EXPECT_EQ(set(client_, "key", make_checked("key", 1, kMiB)), LARDER_OK);
  EXPECT_EQ(checked_version("key", get(client_, "key", kMiB)), 1U);
  writer.resume();
  EXPECT_EQ(writer.wait(), LARDER_OK);
  EXPECT_TRUE(get(client_, "key", 64 * kMiB) == std::string(64 * kMiB, '\0'));
}

TEST_F(LongestValue, StoppedWritersGiveUpTheTransferBudget) {
  std::array writers = {stall_writer(kMiB), stall_writer(kMiB), stall_writer(kMiB),
                        stall_writer(kMiB)};
  EXPECT_EQ(set(client_, "key", make_checked("key", 1, kMiB)), LARDER_OK);
  writers[0].resume();
  EXPECT_EQ(writers[0].wait(), LARDER_UNAVAILABLE);
  EXPECT_EQ(checked_version("key", get(client_, "key", kMiB)), 1U);
}

}  // namespace
}  // namespace larder::test
