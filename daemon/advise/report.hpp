// What the replays found, as text and as a plot.
#pragma once

#include <array>

#include "daemon/advise/options.hpp"
#include "daemon/advise/replay.hpp"

namespace larder::advise {

// Every policy that evicts keys without a TTL.
inline constexpr std::array kComparedPolicies = {
    config::Policy::kAllKeysLru, config::Policy::kAllKeysLfu, config::Policy::kAllKeysS3Fifo,
    config::Policy::kAllKeysLrm, config::Policy::kAllKeysRandom};

struct Row {
  uint64_t maxmemory = 0;
  std::array<Tally, kComparedPolicies.size()> tallies{};
};

struct Findings {
  uint64_t requests = 0;
  uint64_t keys = 0;  // and so the misses that no cache avoids
  bool has_sizes = false;
  uint64_t needed = 0;
  std::vector<Row> rows{};  // by rising size, and at least one

  double percent(uint64_t misses) const {
    return 100.0 * static_cast<double>(misses) / static_cast<double>(requests);
  }
};

// Exact, and as a setting takes it: "64mb".
std::string as_setting(uint64_t bytes);

std::string describe(const Findings& findings, const Options& options);
std::string plot(const Findings& findings);

}  // namespace larder::advise
