// Replays a trace under each policy at several sizes. What a sample gives is scaled up to all keys.
#pragma once

#include <array>

#include "daemon/advise/options.hpp"
#include "daemon/advise/replay.hpp"

namespace larder::advise {

// Every policy that evicts keys without a TTL.
inline constexpr std::array kComparedPolicies = {
    config::Policy::kAllKeysLru, config::Policy::kAllKeysLfu, config::Policy::kAllKeysS3Fifo,
    config::Policy::kAllKeysLrm, config::Policy::kAllKeysRandom};

// In percentage points. A figure that may be further off than this is not to be relied on.
inline constexpr double kToleratedError = 2;

struct Row {
  uint64_t fewest_misses() const { return std::ranges::min(misses); }

  uint64_t maxmemory = 0;
  std::array<uint64_t, kComparedPolicies.size()> misses{};
  uint64_t refused = 0;       // misses whose value did not fit
  double sampling_error = 0;  // in points, of the least certain policy; infinite if it is unknown
};

struct Setting {
  uint64_t maxmemory = 0;
  std::optional<config::Policy> policy{};
};

struct Findings {
  double percent(uint64_t misses) const {
    return 100.0 * static_cast<double>(misses) / static_cast<double>(requests);
  }
  double error_of(const Row& row) const { return row.sampling_error + gap_error; }

  uint64_t requests = 0;
  uint64_t keys = 0;
  uint64_t floor = 0;  // the misses that no size avoids
  bool has_sizes = false;
  uint64_t needed = 0;
  std::vector<Row> rows{};           // by rising size, and at least one
  std::optional<Setting> present{};  // it has a row
  // The rest are for a recording.
  const Recording* recording = nullptr;
  uint64_t held_before = 0;  // the part of the floor that were hits in the real cache
  uint64_t unseen = 0;       // in whole megabytes, rounded down; see Sample::unseen_bytes()
  double gap_error = 0;      // in points, from the reports that are missing
};

Result<Findings> compare(const Trace& trace, const Options& options);

struct Recommendation {
  const Row* row;
  size_t policy;  // its place in kComparedPolicies
  // The table favours a smaller size, but only because the recording is short.
  bool keeps_what_is_held = false;
};

// Nothing if no cache would help.
std::optional<Recommendation> recommend(const Findings& findings);

uint64_t machine_memory();
constexpr uint64_t whole_megabytes(uint64_t bytes) { return (bytes + (1 << 20) - 1) >> 20 << 20; }

}  // namespace larder::advise
