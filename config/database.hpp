// [[database]] tables, each of which gives one database a memory limit and a policy of its own.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "config/settings.hpp"
#include "shm/access.hpp"

namespace larder::config {

std::span<const std::string_view> database_keys();

// For a key that is neither among those nor a setting of the whole daemon.
std::string explain_unknown_database_key(std::string_view name);

// From a table's keys, which are among those, and their values.
Result<DatabaseLimit> parse_database(const std::map<std::string, std::string>& table);

// Gives the top-level policy to each table that names none.
void inherit_policy(Settings& settings);

// Null if the database has no table.
const DatabaseLimit* limit_of(const Settings& settings, int database);
Policy policy_of(const Settings& settings, int database);

// The sum of the tables' limits.
uint64_t memory_set_aside(const Settings& settings);

// Refuses limits that do not fit in maxmemory, and policies that cannot run together.
// `settings.maxmemory` is as it was written, and `maxmemory` is the size that it comes to.
Result<> check_databases(const Settings& settings, uint64_t maxmemory);

// What a policy needs each key's access word to record. Nothing if it does not use the word.
constexpr std::optional<shm::AccessKind> access_kind_of(Policy policy) {
  using enum Policy;
  switch (policy) {
    case kAllKeysLru:
    case kVolatileLru: return shm::AccessKind::kRecency;
    case kAllKeysLfu:
    case kVolatileLfu: return shm::AccessKind::kFrequency;
    case kAllKeysLrm:
    case kVolatileLrm: return shm::AccessKind::kModification;
    case kAllKeysS3Fifo:
    case kVolatileS3Fifo: return shm::AccessKind::kQueued;
    case kNoEviction:
    case kAllKeysRandom:
    case kVolatileRandom:
    case kVolatileTtl: break;
  }
  return std::nullopt;
}

}  // namespace larder::config
