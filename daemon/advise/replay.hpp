// Runs a trace through the daemon's own store and eviction, on private memory and simulated time.
#pragma once

#include <functional>

#include "config/settings.hpp"
#include "daemon/advise/trace.hpp"

namespace larder::advise {

struct Tally {
  uint64_t misses = 0;
  uint64_t refused = 0;  // misses whose value did not fit
};

// The maxmemory at which no policy evicts any of the trace's keys.
Result<uint64_t> memory_needed(const Trace& trace);

// Gets each key, and sets it on a miss. `progress` hears the share that is done, now and then.
Result<Tally> replay(const Trace& trace, config::Policy policy, uint64_t maxmemory, int64_t rate,
                     const std::function<void(double)>& progress);

}  // namespace larder::advise
