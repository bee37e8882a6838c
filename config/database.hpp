// [[database]] tables, each of which gives one database a memory limit and a policy of its own.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "config/settings.hpp"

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

}  // namespace larder::config
