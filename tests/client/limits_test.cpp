// Bad input gets a clear error and changes nothing.
#include <grp.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "shm/segment.hpp"
#include "tests/support/calls.hpp"

namespace larder::test {
namespace {

using namespace std::chrono_literals;

testing::AssertionResult mentions(const std::string& text, std::string_view part) {
  if (contains(text, part)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in: " << text;
}

TEST(BadWrite, AnOversizedKeyOrValueIsRefused) {
  const Daemon daemon;
  const Handle client = daemon.connect();
  require_ok(set(client, "key", "old"));
  const std::string key(LARDER_MAX_KEY_SIZE + 1, 'k');
  EXPECT_EQ(set(client, key, "v"), LARDER_TOO_LARGE);
  EXPECT_TRUE(mentions(larder_last_error(), "64 KiB"));
  EXPECT_EQ(get(client, key), "(too large)");
  EXPECT_EQ(post(client, "key", std::string(LARDER_MAX_VALUE_SIZE + 1, 'v')), LARDER_TOO_LARGE);
  EXPECT_TRUE(mentions(larder_last_error(), "64 MiB"));
  EXPECT_EQ(size_of(client), 1U);
  EXPECT_EQ(get(client, "key"), "old");
}

TEST(BadWrite, AValueAboveMaxmemoryEvictsNothing) {
  const Daemon daemon({"--maxmemory", "4mb", "--maxmemory-policy", "allkeys-lru"});
  const Handle client = daemon.connect();
  for (int i = 0; i < 1000; ++i) require_ok(post(client, numbered("key:", i), "old"));
  for (const size_t size : {4 << 20, 5 << 20}) {
    EXPECT_EQ(set(client, "key:0", std::string(size, 'v')), LARDER_OUT_OF_MEMORY);
    EXPECT_TRUE(mentions(larder_last_error(), "maxmemory"));
  }
  EXPECT_EQ(size_of(client), 1000U);
  EXPECT_EQ(get(client, "key:0"), "old");
}

TEST(BadWrite, IncrLeavesTextAndExtremesAlone) {
  const Daemon daemon;
  const Handle client = daemon.connect();
  const std::vector<std::pair<std::string, int64_t>> cases = {{"abc", 1},
                                                              {"", 1},
                                                              {" 1", 1},
                                                              {"1.5", 1},
                                                              {"9223372036854775808", -1},
                                                              {"9223372036854775807", 1},
                                                              {"-9223372036854775808", -1},
                                                              {"-1", INT64_MIN}};
  for (const auto& [value, by] : cases) {
    require_ok(set(client, "key", value));
    EXPECT_EQ(incr(client, "key", by), LARDER_NOT_INTEGER) << value;
    EXPECT_EQ(get(client, "key"), value);
  }
}

// What a daemon that must not start says. Its files are new, except for those in `flags`.
std::string refusal_to_start(std::map<std::string, std::string> flags) {
  const Scratch disk = Scratch::on_disk();
  const Scratch memory = Scratch::in_memory();
  flags.insert({{"--socket", disk / "larder.sock"},
                {"--dir", disk / "state"},
                {"--segment", memory / "segment"},
                {"--maxmemory", "8mb"}});
  Flags command = {Daemon::built_program()};
  for (const auto& [flag, value] : flags) command.insert(command.end(), {flag, value});
  EXPECT_EQ(Process::spawn(command, disk / "log").wait(), 1);
  return read_file(disk / "log");
}

TEST(BadStart, ASecondDaemonLeavesTheFirstAlone) {
  Daemon daemon;
  require_ok(set(daemon.connect(), "key", "value"));
  for (const auto& [flag, path] :
       {std::pair("--dir", daemon.dir()), std::pair("--socket", daemon.socket()),
        std::pair("--segment", daemon.segment())}) {
    const std::string log = refusal_to_start({{flag, path}});
    EXPECT_TRUE(mentions(log, "another larderd"));
    EXPECT_TRUE(mentions(log, path));
    EXPECT_EQ(set(daemon.connect(), flag, "v"), LARDER_OK);
  }
  daemon.restart();
  EXPECT_EQ(get(daemon.connect(), "key"), "value");
}

TEST(BadStart, AMaxmemoryBeyondTheTmpfsNamesTheRemedy) {
  struct statvfs room {};
  ASSERT_EQ(statvfs("/dev/shm", &room), 0);
  const uint64_t too_much = room.f_blocks * room.f_frsize + (64 << 20);
  if (room.f_blocks == 0 || too_much > shm::kMaxSegmentSize / 8 * 7) {
    GTEST_SKIP() << "/dev/shm holds nearly the largest segment";
  }
  const std::string size = std::to_string(too_much);
  EXPECT_TRUE(mentions(refusal_to_start({{"--maxmemory", size}}), "--shm-size"));

  const Daemon daemon;
  EXPECT_NE(larder_config_set(daemon.connect().get(), "maxmemory", size.c_str()), LARDER_OK);
  EXPECT_TRUE(mentions(larder_last_error(), "--shm-size"));
  EXPECT_EQ(daemon.info_number("maxmemory"), 16 << 20);
}

TEST(Connecting, WithNoDaemonNamesTheSocketAndTheRemedy) {
  Daemon daemon;
  daemon.kill();
  for (const std::string& socket : {daemon.socket(), daemon.scratch() / "absent.sock"}) {
    Handle client;
    EXPECT_EQ(open_client(socket, client), LARDER_UNAVAILABLE);
    EXPECT_TRUE(mentions(larder_last_error(), socket));
    EXPECT_TRUE(mentions(larder_last_error(), "start larderd"));
  }
}

TEST(Connecting, LazilyWorksOnceTheDaemonIsUp) {
  Daemon daemon;
  require_ok(set(daemon.connect(), "key", "value"));
  ASSERT_EQ(daemon.stop(), 0);
  Handle client;
  ASSERT_EQ(open_client(daemon.socket(), client, /*lazy=*/true, 200ms), LARDER_OK);
  EXPECT_EQ(get(client, "key"), "(the daemon is unavailable)");
  EXPECT_EQ(set(client, "key", "lost"), LARDER_UNAVAILABLE);
  daemon.start();
  EXPECT_TRUE(wait_until([&] { return get(client, "key") == "value"; }));
}

TEST(Connecting, AsAnotherUserDependsOnTheSocketsMode) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can become another user";
  const auto status_for_stranger = [](const Flags& flags) {
    const Daemon daemon(flags);
    chmod(daemon.scratch().path().c_str(), 0755);
    const auto stranger = [&] {
      constexpr uid_t kNobody = 65534;
      require(setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0, "setuid");
      Handle client;
      const larder_status status = open_client(daemon.socket(), client);
      require(status == LARDER_OK ? set(client, "key", "v") == LARDER_OK && exists(client, "key")
                                  : contains(larder_last_error(), "socket-mode"),
              "neither service nor a remedy");
      return status;
    };
    return Process::fork(stranger).wait();
  };
  EXPECT_EQ(status_for_stranger({}), LARDER_PERMISSION_DENIED);
  EXPECT_EQ(status_for_stranger({"--socket-mode", "0666"}), LARDER_OK);
}

TEST(Connecting, ToADaemonOutOfDescriptorsIsUnavailable) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "UBSan opens a pipe to check a virtual call, and aborts if it cannot";
#endif
  Daemon daemon;
  const Handle first = daemon.connect();
  ASSERT_TRUE(settles_at_clients(daemon, 1));
  const pid_t pid = daemon.process().pid();
  const auto limit_leaves_one = [&] {
    rlim_t free = 0;
    while (std::filesystem::is_symlink(numbered(numbered("/proc/", pid) + "/fd/", free))) ++free;
    rlimit limit{};
    prlimit(pid, RLIMIT_NOFILE, nullptr, &limit);
    limit.rlim_cur = free + 1;
    require(prlimit(pid, RLIMIT_NOFILE, &limit, nullptr) == 0, "prlimit");
  };
  // The socket takes the last descriptor, and the channel finds none.
  limit_leaves_one();
  Handle second;
  EXPECT_EQ(open_client(daemon.socket(), second), LARDER_UNAVAILABLE);
  EXPECT_TRUE(mentions(larder_last_error(), "out of descriptors"));
  EXPECT_EQ(set(first, "key", "v"), LARDER_OK);
}

TEST(Connecting, BeyondMaxclientsIsRefusedUntilOneLeaves) {
  const Daemon daemon({"--maxclients", "2"});
  const Handle first = daemon.connect();
  Handle second;
  Handle third;
  ASSERT_TRUE(wait_until([&] { return open_client(daemon.socket(), second) == LARDER_OK; }));
  EXPECT_EQ(open_client(daemon.socket(), third), LARDER_UNAVAILABLE);
  EXPECT_TRUE(mentions(larder_last_error(), "maxclients"));
  EXPECT_EQ(set(first, "key", "v"), LARDER_OK);
  std::thread([&] {
    EXPECT_EQ(get(first, "key"), "v");
    EXPECT_EQ(set(first, "key", "w"), LARDER_UNAVAILABLE);
    EXPECT_TRUE(mentions(larder_last_error(), "maxclients"));
    second.reset();
    EXPECT_TRUE(wait_until([&] { return set(first, "key", "w") == LARDER_OK; }));
  }).join();
}

}  // namespace
}  // namespace larder::test
