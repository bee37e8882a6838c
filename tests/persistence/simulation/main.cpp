// Checks persistence against a model, on a simulated machine.
#include <getopt.h>
#include <spdlog/spdlog.h>

#include "base/log.hpp"
#include "base/text.hpp"
#include "tests/persistence/simulation/run.hpp"

namespace larder::simulation {
namespace {

// A run of many seeds that never came to one of these would prove nothing about it.
constexpr uint64_t kManySeeds = 300;
constexpr std::array<std::string_view, 17> kMustHappen = {
    "a client is slowed",
    "a flush makes the cache fit its disk",
    "a kill between a write and its record",
    "a kill in the middle of a transaction",
    "a kill while it starts or stops",
    "a load",
    "a load of a collection in parts",
    "a load of edits",
    "a load of stale files",
    "a load waits for room on the tmpfs",
    "a move to a smaller segment",
    "a restore is asked for",
    "a write is acknowledged as durable",
    "a write is in doubt",
    "a write is refused",
    "stale files are passed over",
    "the disk stalls",
};

int run_seeds(uint64_t first, uint64_t seeds, bool verbose) {
  Counts counts;
  int failures = 0;
  for (uint64_t seed = first; seed < first + seeds && failures < 20; ++seed) {
    try {
      Run(seed, verbose, counts).play();
    } catch (const Violation& violation) {
      fmt::print("seed {}: {}\n", seed, violation.what());
      ++failures;
    }
  }
  for (const auto& [event, count] : counts) fmt::print("{:>10}  {}\n", count, event);
  if (failures != 0) {
    fmt::print("To see the steps of one: larder-simulation --first SEED --seeds 1 --verbose\n");
    return EXIT_FAILURE;
  }
  for (const std::string_view event : kMustHappen) {
    if (seeds < kManySeeds || counts.contains(event)) continue;
    fmt::print("never happened: {}\n", event);
    return EXIT_FAILURE;
  }
  fmt::print("{} seeds kept every promise\n", seeds);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace larder::simulation

// NOLINTNEXTLINE(bugprone-exception-escape): any other exception is a failure too.
int main(int argc, char** argv) {
  int64_t first = 1;
  int64_t seeds = 1000;
  bool verbose = false;
  constexpr std::array<option, 4> kOptions = {{{"first", required_argument, nullptr, 'f'},
                                               {"seeds", required_argument, nullptr, 's'},
                                               {"verbose", no_argument, nullptr, 'v'},
                                               {}}};
  for (int flag = 0; (flag = getopt_long(argc, argv, "", kOptions.data(), nullptr)) != -1;) {
    if (flag == 'f') first = larder::parse_integer(optarg).value_or(0);
    if (flag == 's') seeds = larder::parse_integer(optarg).value_or(0);
    if (flag == '?') seeds = 0;
    verbose |= flag == 'v';
  }
  if (first < 1 || seeds < 1 || optind != argc) {
    fmt::print(stderr, "usage: larder-simulation [--first SEED] [--seeds COUNT] [--verbose]\n");
    return EXIT_FAILURE;
  }
  larder::log::start();
  if (!verbose) spdlog::set_level(spdlog::level::off);
  return larder::simulation::run_seeds(first, seeds, verbose);
}
