// Clients that come and go leave nothing in the daemon.
#include <gtest/gtest.h>

#include <csignal>
#include <deque>
#include <filesystem>
#include <sstream>

#include "tests/support/calls.hpp"

namespace larder::test {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr int kClients = 600;
#else
constexpr int kClients = 10'000;
#endif
constexpr size_t kAtOnce = 8;

struct Holdings {
  ptrdiff_t descriptors;
  ptrdiff_t shared_mappings;  // private ones come and go with the allocator
};

Holdings holdings_of(pid_t pid) {
  const std::string folder = numbered("/proc/", pid);
  Holdings held{std::distance(std::filesystem::directory_iterator(folder + "/fd"), {}), 0};
  std::istringstream maps(read_file(folder + "/maps"));
  for (std::string line; std::getline(maps, line);) {
    held.shared_mappings += contains(line, "-s ") ? 1 : 0;
  }
  return held;
}

// Counts itself, and leaves in one of the ways that clients do.
int visit(const Daemon& daemon, const Handle& inherited, int number) {
  switch (number % 4) {
    case 0: return incr(daemon.connect(), "visits");
    case 1: return incr(inherited, "visits");
    case 2: return incr(inherited, "visits", 1, LARDER_POST);
    default: require_ok(incr(inherited, "visits")); return raise(SIGKILL);
  }
}

TEST(ShortLivedClients, LeakNothingInTheDaemon) {
  Daemon daemon;
  const pid_t pid = daemon.process().pid();
  const Handle client = daemon.connect();
  ASSERT_TRUE(settles_at_clients(daemon, 1));
  const Holdings ceiling = holdings_of(pid);  // perhaps with the connection that just asked
  ASSERT_GT(ceiling.shared_mappings, 0);

  std::deque<Process> visitors;
  for (int started = 0, ended = 0; ended < kClients; ++ended) {
    for (; started < kClients && visitors.size() < kAtOnce; ++started) {
      visitors.push_back(Process::fork([&] { return visit(daemon, client, started); }));
    }
    ASSERT_EQ(visitors.front().wait(), ended % 4 == 3 ? 128 + SIGKILL : 0);
    visitors.pop_front();
  }

  EXPECT_TRUE(settles_at_clients(daemon, 1));
  EXPECT_EQ(get(client, "visits"), std::to_string(kClients));
  EXPECT_GE(daemon.info_number("total_connections_received"), kClients);
  EXPECT_TRUE(wait_until([&] { return holdings_of(pid).descriptors <= ceiling.descriptors; }));
  EXPECT_TRUE(
      wait_until([&] { return holdings_of(pid).shared_mappings <= ceiling.shared_mappings; }));
}

}  // namespace
}  // namespace larder::test
