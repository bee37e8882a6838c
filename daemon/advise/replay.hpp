// Runs a trace through the daemon's own store and eviction, on private memory and simulated time.
#pragma once

#include <functional>

#include "config/settings.hpp"
#include "daemon/advise/trace.hpp"

namespace larder::advise {

struct Tally {
  uint64_t misses = 0;
  uint64_t refused = 0;  // values that did not fit
  // Sums over the keys, of each one's counts.
  double misses_squared = 0;
  double misses_by_reads = 0;
  double reads_squared = 0;
};

struct Footprint {
  uint64_t fixed = 0;  // what the databases in use take while they are empty
  uint64_t keys = 0;   // what all the trace's keys add to that, under any policy
  Tally floor{};       // of a cache that never evicts
};

Result<Footprint> measure(const Trace& trace);

// Gets each key of a key log, and sets it on a miss. A recording has its own writes too, and its
// own times in place of `rate`. `progress` hears the share that is done, now and then.
Result<Tally> replay(const Trace& trace, config::Policy policy, uint64_t maxmemory, int64_t rate,
                     const std::function<void(double)>& progress);

}  // namespace larder::advise
