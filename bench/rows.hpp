// The measurements, by the file that holds them. main.cpp has their names and summaries.
#pragma once

#include "bench/bench.hpp"

namespace larder::bench::rows {

// speed.cpp
void get(Bench& bench);
void get_many(Bench& bench);
void set(Bench& bench);
void post(Bench& bench);
void scale(Bench& bench);

// crowds.cpp
void readers(Bench& bench);
void crowd(Bench& bench);
void workers(Bench& bench);

// waking.cpp
void busy_set(Bench& bench);
void paced(Bench& bench);
void paced_post(Bench& bench);

// hot_keys.cpp
void hot_get(Bench& bench);
void long_get(Bench& bench);

// connections.cpp
void open(Bench& bench);
void new_thread(Bench& bench);
void idle_clients(Bench& bench);

// holds.cpp
void holds(Bench& bench);

// footprint.cpp
void memory(Bench& bench);
void shift(Bench& bench);
void idle(Bench& bench);

// upkeep.cpp
void due(Bench& bench);
void stalls(Bench& bench);

// resp.cpp
void resp(Bench& bench);
void resp_script(Bench& bench);

// collection_writes.cpp
void collections_write(Bench& bench);
void collections_busy(Bench& bench);

// collections.cpp
void collections_memory(Bench& bench);

// field_reads.cpp
void collections_get(Bench& bench);

// misses.cpp
void misses(Bench& bench);

// near_cache.cpp
void near_get(Bench& bench);
void near_forward(Bench& bench);
void near_lag(Bench& bench);
void near_saved(Bench& bench);

// durability.cpp
void restart(Bench& bench);
void busy_restart(Bench& bench);
void save(Bench& bench);
void load(Bench& bench);
void journal(Bench& bench);
void replay(Bench& bench);

}  // namespace larder::bench::rows
