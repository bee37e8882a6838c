// larder::TestDaemon, which users' tests start their daemon with.
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <larder/testing.hpp>

#include "tests/support/daemon.hpp"

namespace larder {
namespace {

Answer<TestDaemon> start_built(const std::vector<std::string>& flags = {}) {
  return TestDaemon::start(flags, test::Daemon::built_program());
}

bool is_gone(pid_t pid, const std::filesystem::path& socket) {
  return kill(pid, 0) != 0 && !std::filesystem::exists(socket.parent_path());
}

TEST(TestDaemonTest, EachIsPrivateAndGoesWithItsObjectEvenIfStopped) {
  const test::Scratch scratch = test::Scratch::in_memory();
  auto first = start_built({"--maxmemory", "8mb", "--segment", scratch / "segment"});
  const auto second = start_built();
  ASSERT_TRUE(first && second) << first.message() << second.message();
  EXPECT_EQ(first->client().config_get("maxmemory")->at(0).second, "8388608");
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
  EXPECT_TRUE(first->client().set("k", "v"));
  EXPECT_TRUE(second->client().get("k").miss());

  const pid_t pid = first->pid();
  const std::string socket = first->socket();
  ASSERT_EQ(kill(pid, SIGSTOP), 0);
  *first = TestDaemon();
  EXPECT_TRUE(is_gone(pid, socket));
  EXPECT_TRUE(second->client().ping());
}

TEST(TestDaemonTest, AFailureToStartGivesTheLogAndNoSocketOfTheHost) {
  const auto refused = start_built({"--maxmemory", "plenty"});
  EXPECT_EQ(refused.code(), LARDER_UNAVAILABLE);
  EXPECT_NE(std::string_view(refused.message()).find("plenty"), std::string::npos);
  EXPECT_TRUE(refused->client().ping().failed());
  EXPECT_EQ(refused->socket(), "/dev/null/larder.sock");

  const auto absent = TestDaemon::start({}, "/nowhere/larderd");
  EXPECT_NE(std::string_view(absent.message()).find("did not start"), std::string::npos);
}

TEST(TestDaemonTest, AForkedChildNeitherStopsItNorKeepsItAlive) {
  auto daemon = start_built();
  ASSERT_TRUE(daemon) << daemon.message();
  const auto drop = [&] {
    *daemon = TestDaemon();
    return 0;
  };
  EXPECT_EQ(test::Process::fork(drop).wait(), 0);
  EXPECT_TRUE(daemon->client().ping());

  const pid_t pid = daemon->pid();
  const std::string socket = daemon->socket();
  const test::Process lingering = test::Process::fork(pause);
  drop();
  EXPECT_TRUE(is_gone(pid, socket));
}

TEST(TestDaemonTest, NothingOutlivesAKilledProcessGroup) {
  const test::Scratch scratch = test::Scratch::on_disk();
  test::Process doomed = test::Process::fork([&] {
    if (setpgid(0, 0) != 0) return 1;
    const auto daemon = start_built();
    if (!daemon) return 1;
    std::ofstream(scratch / "started") << daemon->pid() << ' ' << daemon->socket();
    return kill(0, SIGKILL);
  });
  ASSERT_EQ(doomed.wait(), 128 + SIGKILL);
  pid_t pid = 0;
  std::string socket;
  ASSERT_TRUE(std::ifstream(scratch / "started") >> pid >> socket);
  EXPECT_TRUE(test::wait_until([&] { return is_gone(pid, socket); }));
}

}  // namespace
}  // namespace larder
