// INFO's text as data.
#pragma once

#include <larder/larder.h>

#include <bitset>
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

// In order.
std::vector<int> numbers_of(Databases databases);
// "database 1", "databases 1, 2" or "every database".
std::string name_of(Databases databases);

// The databases that have one, and of those, which are what.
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

// Zero, or empty, for a field that this daemon does not have.
uint64_t count_in(const JsonValue& object, const char* field);
std::string text_in(const JsonValue& object, const char* field);

}  // namespace larder::cli
