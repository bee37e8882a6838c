#include "tests/support/interrupt.hpp"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <stdexcept>

namespace larder::test {
namespace {

volatile std::sig_atomic_t caught = 0;

}  // namespace

int run_interruptible(const std::function<int()>& body) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    std::signal(number, [](int arrived) { caught = arrived; });
  }
  try {
    return body();
  } catch (const std::exception& error) {
    // Ctrl-C reaches the servers too, and what fails because of that is not news.
    if (caught != 0) return 128 + caught;
    std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, error.what());
    return 1;
  }
}

void throw_if_interrupted() {
  if (caught != 0) throw std::runtime_error("interrupted");
}

}  // namespace larder::test
