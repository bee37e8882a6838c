// An [[upstream]] table: the Valkey or Redis that one database holds copies from.
#pragma once

#include <chrono>
#include <compare>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace larder::config {

struct Endpoint {
  std::string host;  // or a Unix socket's path
  int port = 0;

  bool is_unix() const { return port == 0; }
  // As a URL, with no user or password. Safe for a log.
  std::string shown() const;
  auto operator<=>(const Endpoint&) const = default;
};

// Whether it could be a host's name or address.
bool is_host(std::string_view text);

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
