// INFO's text as data.
#pragma once

#include <larder/larder.h>

#include <array>
#include <bitset>
#include <optional>
#include <string_view>
#include <vector>

#include "client/cli/json.hpp"

namespace larder::cli {

// How the field of each client, error code and command starts.
inline constexpr std::string_view kClientField = "client_";
inline constexpr std::string_view kErrorField = "errorstat_";
inline constexpr std::string_view kCommandField = "cmdstat_";

// One flat object. Numbers become numbers, and each "a=1,b=2" list an object.
JsonValue parse_info(std::string_view text);
// Turns each \xNN into its byte. parse_info() does this for values, and not for the fields' names.
std::string unescape_listed(std::string_view text);

using Databases = std::bitset<LARDER_DATABASES>;

// In rising order.
std::vector<int> numbers_of(Databases databases);
// "database 1", "databases 1, 2" or "every database".
std::string name_of(Databases databases);

// Which databases have an upstream, and the mode and state of each.
struct Upstreams {
  Databases any;
  Databases transparent;
  Databases clusters;
  Databases unavailable;
  Databases stale;  // served under stale-if-error
  uint64_t nodes_down = 0;

  bool takes_collections(int database) const { return !any[database] || transparent[database]; }
};

Upstreams upstreams_in(const JsonValue& info);

// A database's own memory limit, or the one that the databases without a table share.
struct MemoryLimit {
  std::optional<int> database;  // empty: the shared limit
  std::string policy;
  uint64_t maxmemory = 0;
  uint64_t used_memory = 0;
  uint64_t keys = 0;
  uint64_t evicted_keys = 0;
  uint64_t refused_writes = 0;
};

// The shared limit comes last. There are none if the daemon has no [[database]] table.
std::vector<MemoryLimit> limits_in(const JsonValue& info);
// The limit that a write to `database` is under, which with no table is maxmemory itself.
MemoryLimit limit_for(const JsonValue& info, int database);

// The size of that limit, for each database.
using LimitSizes = std::array<uint64_t, LARDER_DATABASES>;
LimitSizes limit_sizes_in(const JsonValue& info);

// Zero, or empty, for a field that this daemon does not have.
uint64_t count_in(const JsonValue& object, const char* field);
std::string text_in(const JsonValue& object, const char* field);

}  // namespace larder::cli
