#pragma once

#include "tests/support/daemon.hpp"

namespace larder::test {

// Writes the keys that read_fixed_keys() expects. Some have a TTL, and some are chained.
void write_fixed_keys(const Handle& client);

// Reads every one of them, and some absent keys, in the calling thread.
void read_fixed_keys(const Handle& client);

// What one call of read_fixed_keys() should add to the daemon's statistics.
inline constexpr int kFixedHits = 100;
inline constexpr int kFixedMisses = 7;

}  // namespace larder::test
