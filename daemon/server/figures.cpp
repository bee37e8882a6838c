#include "daemon/server/figures.hpp"

#include <unistd.h>

#include <fstream>

namespace larder::server {

uint64_t resident_bytes() {
  uint64_t mapped_pages = 0;
  uint64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

uint64_t expiry_backlog(store::Keyspace& keyspace) {
  uint64_t keys = 0;
  for (int database = 0; database < shm::kDatabases; ++database) {
    store::Dict& dict = keyspace.dict(database);
    keys += dict.expires().estimate_due(keyspace.now(), [&](uint32_t home) {
      uint32_t due = 0;
      dict.prefetch_items_in(home);
      dict.for_each_in(home,
                       [&](store::Slot slot) { due += keyspace.is_expired(keyspace.view(slot)); });
      return due;
    });
  }
  return keys;
}

std::vector<LimitUsage> usage_of_limits(const store::Keyspace& keyspace,
                                        const config::Settings& settings) {
  const auto count_in = [&](LimitUsage& usage, int database) {
    usage.keys += keyspace.dict(database).size();
    usage.evicted_keys += keyspace.statistics().evicted_in[database];
    usage.refused_writes += keyspace.statistics().refused_in[database];
  };
  std::vector<LimitUsage> limits;
  for (const config::DatabaseLimit& table : settings.databases) {
    limits.push_back({table.number, table.maxmemory_policy, table.maxmemory,
                      keyspace.used_memory(table.number)});
    count_in(limits.back(), table.number);
  }
  if (limits.size() == shm::kDatabases) return limits;
  limits.push_back({std::nullopt, settings.maxmemory_policy, keyspace.shared_maxmemory(),
                    keyspace.shared_used_memory()});
  for (int database = 0; database < shm::kDatabases; ++database) {
    if (!keyspace.has_own_limit(database)) count_in(limits.back(), database);
  }
  return limits;
}

}  // namespace larder::server
