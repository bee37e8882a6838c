#include "bench/cpu.hpp"

#include <unistd.h>

#include <ctime>
#include <stdexcept>
#include <thread>

#include "bench/bench.hpp"

namespace larder::bench {

double cpu_nanoseconds(pid_t pid) {
  clockid_t clock = 0;
  timespec used{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0) {
    throw std::runtime_error("cannot read a process's CPU clock");
  }
  return static_cast<double>(used.tv_sec * 1'000'000'000 + used.tv_nsec);
}

double cpu_nanoseconds_for(pid_t server, const std::function<void()>& requests) {
  // The clock of a process that is running on another core can be a tick behind.
  const auto once_asleep = [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    return cpu_nanoseconds(server);
  };
  const double before = once_asleep();
  requests();
  return once_asleep() - before;
}

// It is never inlined, so that every caller runs the very code that was timed.
[[gnu::noinline]] void compute(size_t steps) {
  uint64_t state = 1;
  for (size_t step = 0; step < steps; ++step) {
    state = state * 6364136223846793005U + 1;
    asm volatile("" : "+r"(state));
  }
}

size_t steps_taking(std::chrono::nanoseconds time) {
  constexpr size_t kTrialSteps = 1'000'000;
  Samples trials(15);
  for (double& trial : trials) {
    const double before = cpu_nanoseconds(getpid());
    compute(kTrialSteps);
    trial = cpu_nanoseconds(getpid()) - before;
  }
  return static_cast<size_t>(static_cast<double>(time.count()) * kTrialSteps /
                             percentile(trials, 0.5));
}

std::vector<test::Process> start_busy_processes() {
  std::vector<test::Process> processes;
  while (processes.size() < 4) {
    processes.push_back(test::Process::fork([] {
      compute(SIZE_MAX);
      return 0;
    }));
  }
  for (const test::Process& process : processes) {
    if (!test::wait_until([&] { return cpu_nanoseconds(process.pid()) > 5e6; })) {
      throw std::runtime_error("a CPU-bound process did not start");
    }
  }
  return processes;
}

}  // namespace larder::bench
