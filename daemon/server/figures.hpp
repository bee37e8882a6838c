// Figures that both INFO and the metrics report, and that take some working out.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "config/settings.hpp"
#include "daemon/store/keyspace.hpp"

namespace larder::server {

uint64_t resident_bytes();

// An estimate of the keys that have expired and are not yet freed.
uint64_t expiry_backlog(store::Keyspace& keyspace);

struct LimitUsage {
  std::optional<int> database;  // empty: the databases that have no table, together
  config::Policy policy = config::Policy::kNoEviction;
  uint64_t maxmemory = 0;
  uint64_t used_memory = 0;
  uint64_t keys = 0;
  uint64_t evicted_keys = 0;
  uint64_t refused_writes = 0;
};

// One for each [[database]] table, and then one for the other databases, if there are any.
std::vector<LimitUsage> usage_of_limits(const store::Keyspace& keyspace,
                                        const config::Settings& settings);

}  // namespace larder::server
