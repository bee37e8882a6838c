// The errors that the daemon gave and the commands that it did not know, worked out from INFO.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/cli/json.hpp"

namespace larder::cli {

struct Tally {
  uint64_t total = 0;   // since the daemon started, or CONFIG RESETSTAT
  uint64_t recent = 0;  // within the interval
};

struct NamedTally {
  std::string name;
  Tally count;
};

struct RefusedClient {
  std::string name;
  Tally errors;
  Tally unknown_commands;
  std::string last_error;  // either may be empty
  std::string last_unknown_command;
};

// Each list starts with the highest count in the interval, and goes on by the totals. All are empty
// for a daemon that does not count these.
struct Refusals {
  std::vector<NamedTally> errors;  // by code
  std::vector<NamedTally> unknown_commands;
  std::vector<RefusedClient> clients;
};

// Between two INFOs, which must be of the same counters.
Refusals refusals_between(const JsonValue& before, const JsonValue& after);

// An object of three lists, which hold only what happened within the interval.
JsonValue recent_refusals_json(const Refusals& refusals);

}  // namespace larder::cli
