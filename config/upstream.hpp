// An [[upstream]] table: the Valkey or Redis that a database, or each, holds copies from.
#pragma once

#include <chrono>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/redis_url.hpp"
#include "base/result.hpp"

namespace larder::config {

struct Upstream {
  static constexpr int kAll = -1;  // database = "all"

  int database = 0;
  Endpoint endpoint{};
  int remote_database = 0;
  std::string user{};
  std::string password{};
  std::chrono::milliseconds max_stale = std::chrono::seconds(1);
  bool transparent = false;
  std::chrono::milliseconds stale_if_error{0};

  bool tls = false;
  // Absolute paths, or empty. There is a key file exactly when there is a certificate.
  std::string tls_ca_file{};
  std::string tls_cert_file{};
  std::string tls_key_file{};
  std::string tls_server_name{};

  // If there are any, `endpoint` is the first, and `user` and `password` are the master's.
  std::vector<Endpoint> sentinels{};
  std::string sentinel_master{};
  std::string sentinel_user{};
  std::string sentinel_password{};

  bool covers(int local) const { return database == kAll || database == local; }
  int remote_of(int local) const { return database == kAll ? local : remote_database; }
  // With no user, password or database. Safe for a log.
  std::string shown_url() const;

  bool operator==(const Upstream&) const = default;
};

std::span<const std::string_view> upstream_keys();

inline constexpr std::string_view kUpstreamAddressAdvice =
    "the upstream's host, port and database go in its url";

// For a key that is neither among those nor a setting of the whole daemon.
std::string explain_unknown_upstream_key(std::string_view name);

// From a table's keys, which are among those, and their values. A relative path starts at `folder`.
// No error repeats the url or a password.
Result<Upstream> parse_upstream(const std::map<std::string, std::string>& table,
                                const std::string& folder);

}  // namespace larder::config
