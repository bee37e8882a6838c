// The address of a Valkey or Redis, as its clients write it.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace larder {

inline constexpr std::string_view kUrlForms =
    "write redis://[USER:PASSWORD@]HOST[:PORT][/DB] or unix://[USER:PASSWORD@]/PATH[?db=DB]";
inline constexpr std::string_view kSentinelUrlForm =
    "redis+sentinel://[USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]...]/MASTER[/DB]";

struct Endpoint {
  std::string host;  // or a Unix socket's path
  int port = 0;

  bool is_unix() const { return port == 0; }
  // HOST:PORT, with an IPv6 address in brackets.
  std::string host_and_port() const;
  // As a URL, with no user or password. Safe for a log.
  std::string shown() const;
  auto operator<=>(const Endpoint&) const = default;
};

// Whether it could be a host's name or address.
bool is_host(std::string_view text);

struct RedisUrl {
  Endpoint endpoint;
  std::optional<int> database;
  std::string user;
  std::string password;
  std::string typed_password;  // with its percent escapes
};

struct UpstreamUrl : RedisUrl {
  bool tls = false;
  std::vector<Endpoint> sentinels;  // if there are any, `endpoint` is the first
  std::string sentinel_master;
};

// The errors of these two functions never quote the URL, since it may hold a password.
Result<UpstreamUrl> parse_upstream_url(std::string_view url);
// Refuses TLS and Sentinel, so that a caller which has neither cannot overlook them and send a
// password in clear text.
Result<RedisUrl> parse_redis_url(std::string_view url);

}  // namespace larder
