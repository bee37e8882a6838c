// An [[upstream]] table: the Valkey or Redis that one database holds copies from.
#pragma once

#include <chrono>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "base/redis_url.hpp"
#include "base/result.hpp"

namespace larder::config {

struct Upstream {
  int database = 0;
  Endpoint endpoint{};
  int remote_database = 0;
  std::string user{};
  std::string password{};
  std::chrono::milliseconds max_stale = std::chrono::seconds(1);

  bool operator==(const Upstream&) const = default;
};

std::span<const std::string_view> upstream_keys();

// From a table's keys, which are among those, and their values. A relative path starts at `folder`.
// No error repeats the url or the password.
Result<Upstream> parse_upstream(const std::map<std::string, std::string>& table,
                                const std::string& folder);

}  // namespace larder::config
