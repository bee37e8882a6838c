// Measuring CPU time, and using it up.
#pragma once

#include <chrono>
#include <vector>

#include "tests/support/process.hpp"

namespace larder::bench {

// What all the threads of a process have used so far.
double cpu_nanoseconds(pid_t pid);

// The CPU time, in nanoseconds, that a server spends on the requests that `requests` makes.
double cpu_nanoseconds_for(pid_t server, const std::function<void()>& requests);

// A fixed amount of arithmetic. Unlike spinning on a clock, it makes no progress while preempted.
void compute(size_t steps);
// How many of those steps take `time` on this machine.
size_t steps_taking(std::chrono::nanoseconds time);

// Four processes that compute until they are destroyed. It returns once all of them are running.
[[nodiscard]] std::vector<test::Process> start_busy_processes();

}  // namespace larder::bench
