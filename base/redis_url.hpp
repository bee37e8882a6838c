// The address of a Valkey or Redis, as its clients write it.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace larder {

inline constexpr std::string_view kUrlForms =
    "write redis://[USER:PASSWORD@]HOST[:PORT][/DB] or unix://[USER:PASSWORD@]/PATH[?db=DB]";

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

struct RedisUrl {
  Endpoint endpoint;
  std::optional<int> database;
  std::string user;
  std::string password;
  std::string typed_password;  // with its percent escapes
};

// No error repeats any part of the URL, since it may hold a password.
Result<RedisUrl> parse_redis_url(std::string_view url);

}  // namespace larder
