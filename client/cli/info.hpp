// INFO's text as data.
#pragma once

#include <string_view>
#include <vector>

#include "client/cli/json.hpp"

namespace larder::cli {

// One flat object. Numbers become numbers, and each "a=1,b=2" list an object.
JsonValue parse_info(std::string_view text);

struct UpstreamState {
  int database;
  bool available;
  bool is_cluster;
};

std::vector<UpstreamState> upstreams_in(const JsonValue& info);

// Zero, or empty, for a field that this daemon does not have.
uint64_t count_in(const JsonValue& object, const char* field);
std::string text_in(const JsonValue& object, const char* field);

}  // namespace larder::cli
