// The rows that save, kill and start servers. Each has servers of its own.
#pragma once

#include "bench/bench.hpp"

namespace larder::bench {

void restart(Bench& bench);
void save(Bench& bench);
void load(Bench& bench);

}  // namespace larder::bench
