#include <fmt/core.h>

#include <stdexcept>
#include <thread>

#include "bench/bench.hpp"
#include "bench/durability.hpp"
#include "tests/support/interrupt.hpp"

namespace larder::bench {
namespace {

using Seconds = std::chrono::duration<double>;

void get(Bench& bench) { bench.compare(&Store::get_each); }

Seconds cpu_time(pid_t pid) {
  clockid_t clock = 0;
  timespec used{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0) {
    throw std::runtime_error("cannot read the daemon's CPU clock");
  }
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

void idle(Bench& bench) {
  using namespace std::chrono_literals;
  test::Process& daemon = bench.daemon().process();
  const auto length = std::chrono::milliseconds(bench.options().idle_ms);
  std::this_thread::sleep_for(std::min(length, 500ms));  // lets it finish what it was doing

  const auto start = std::chrono::steady_clock::now();
  const Seconds before = cpu_time(daemon.pid());
  Seconds elapsed{};
  while (elapsed < length) {
    test::throw_if_interrupted();
    std::this_thread::sleep_for(50ms);
    elapsed = std::chrono::steady_clock::now() - start;
  }
  const Seconds used = cpu_time(daemon.pid()) - before;
  if (!daemon.running()) throw std::runtime_error("larderd died:\n" + bench.daemon().log());
  fmt::print("  {:.3f}% of a core over {:.1f} s\n", 100 * used / elapsed, elapsed.count());
}

constexpr auto kRows = std::to_array<Row>({
    {"get", "look up one key, check its deadline and copy its value out", get},
    {"idle", "larderd's CPU time, holding every key, with one silent client", idle},
    {"restart", "after SIGKILL, from a new larderd's start to an acknowledged write", restart},
    {"save", "write every key to disk, durably: a snapshot, or SAVE's RDB file", save},
    {"load", "with only that file left, from the start to an acknowledged write", load},
});

}  // namespace

std::span<const Row> rows() { return kRows; }

}  // namespace larder::bench
