#include "config/upstream.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/text.hpp"
#include "config/password.hpp"
#include "config/paths.hpp"
#include "config/redis_conf.hpp"
#include "config/values.hpp"
#include "shm/segment.hpp"

namespace larder::config {
namespace {

using Table = std::map<std::string, std::string>;

constexpr std::chrono::milliseconds kLeastMaxStale{20};
constexpr std::chrono::days kMostStaleIfError{30};

Result<> check_upstream_password(std::string_view subject, std::string_view typed,
                                 std::string_view file_key) {
  if (const Result<> valid = check_typed_password(typed, file_key); !valid) {
    return Error{fmt::format("{} {}", subject, valid.error().message)};
  }
  warn_of_variable(fmt::format("an [[upstream]]'s {}", subject), typed, file_key);
  return {};
}

// Leaves `path` as it is if the table lacks the key.
Result<> take_path(const Table& table, const std::string& key, const std::string& folder,
                   std::string& path) {
  if (!table.contains(key)) return {};
  const Result<std::string> parsed = parse_path(table.at(key), folder, PATH_MAX - 1);
  if (!parsed) return Error{fmt::format("{} {}", key, parsed.error().message)};
  path = *parsed;
  return {};
}

// Takes the password from `key`, or from the file that `key`-file names.
Result<> take_password(const Table& table, const std::string& key, const std::string& folder,
                       std::string& password) {
  const std::string file_key = key + "-file";
  if (table.contains(key)) {
    password = table.at(key);
    return check_upstream_password(key, password, file_key);
  }
  if (!table.contains(file_key)) return {};
  std::string path;
  if (Result<> taken = take_path(table, file_key, folder, path); !taken) return taken;
  const Result<std::string> read = read_password_file(file_key, path);
  if (!read) return read.error();
  password = *read;
  return {};
}

// The first of the table's keys that starts with `prefix`.
std::optional<std::string> key_starting(const Table& table, const std::string& prefix) {
  const auto found = table.lower_bound(prefix);
  if (found == table.end() || !found->first.starts_with(prefix)) return std::nullopt;
  return found->first;
}

Result<> take_database(const Table& table, Upstream& upstream) {
  if (equals_lower(trim(table.at("database")), "all")) {
    upstream.database = Upstream::kAll;
    return {};
  }
  const auto database = parse_whole(table.at("database"), 0, shm::kDatabases - 1);
  if (!database) return Error{fmt::format("database {}, or \"all\"", database.error().message)};
  upstream.database = static_cast<int>(*database);
  return {};
}

Result<> take_url(const Table& table, Upstream& upstream) {
  const Result<UpstreamUrl> url = parse_upstream_url(trim(table.at("url")));
  if (!url) return url.error();
  upstream.endpoint = url->endpoint;
  upstream.remote_database = url->database.value_or(0);
  upstream.user = url->user;
  upstream.password = url->password;
  upstream.tls = url->tls;
  upstream.sentinels = url->sentinels;
  upstream.sentinel_master = url->sentinel_master;
  if (upstream.database == Upstream::kAll && upstream.remote_database != 0) {
    return Error{
        "has database = \"all\", which maps each number to the same one, but its url names a "
        "database; take that out of the url, or give one local database"};
  }
  return check_upstream_password("password in the url", url->typed_password, "password-file");
}

Result<> take_mode(const Table& table, Upstream& upstream) {
  if (!table.contains("mode")) return {};
  const std::string mode = canonical(table.at("mode"));
  upstream.transparent = mode == "transparent";
  if (upstream.transparent || mode == "copies") return {};
  return Error{
      "mode is neither \"transparent\" nor \"copies\"; write \"transparent\" for every command to "
      "act on the upstream, as through a proxy, or \"copies\" for SCAN and FLUSHDB to see only "
      "this host's copies"};
}

Result<> take_staleness(const Table& table, Upstream& upstream) {
  if (table.contains("max-stale")) {
    const auto max_stale = parse_duration(table.at("max-stale"), kLeastMaxStale);
    if (!max_stale) return Error{"max-stale " + max_stale.error().message};
    upstream.max_stale = *max_stale;
  }
  if (!table.contains("stale-if-error")) return {};
  const std::string& text = table.at("stale-if-error");
  if (const Result<bool> on = parse_boolean(text); on && !*on) return {};
  const auto longer = parse_duration(text, {});
  if (!longer || *longer > kMostStaleIfError) {
    return Error{
        "stale-if-error is not a duration of at most 30 days; write how much longer copies may be "
        "served, such as \"30s\" or \"5m\", or \"off\""};
  }
  upstream.stale_if_error = *longer;
  return {};
}

Result<> take_login(const Table& table, const std::string& folder, Upstream& upstream) {
  if (table.contains("user")) {
    if (!upstream.user.empty()) return Error{"has a user in its url too; keep one"};
    upstream.user = table.at("user");
  }
  if (table.count("password") + table.count("password-file") + !upstream.password.empty() > 1) {
    return Error{"has more than one password; keep one of password, password-file and the url's"};
  }
  Result<> taken = take_password(table, "password", folder, upstream.password);
  if (taken && !upstream.user.empty() && upstream.password.empty()) {
    return Error{
        "has a user and no password; add password or password-file (in a url, a password alone is "
        "written :PASSWORD@)"};
  }
  return taken;
}

Result<> take_sentinel_login(const Table& table, const std::string& folder, Upstream& upstream) {
  if (const auto key = key_starting(table, "sentinel-"); key && upstream.sentinels.empty()) {
    return Error{fmt::format("has {}, but its url is not Sentinel's; remove the key, or write {}",
                             *key, kSentinelUrlForm)};
  }
  if (table.contains("sentinel-user")) upstream.sentinel_user = table.at("sentinel-user");
  if (table.contains("sentinel-password") && table.contains("sentinel-password-file")) {
    return Error{"has both sentinel-password and sentinel-password-file; keep one"};
  }
  Result<> taken = take_password(table, "sentinel-password", folder, upstream.sentinel_password);
  if (taken && !upstream.sentinel_user.empty() && upstream.sentinel_password.empty()) {
    return Error{
        "has a sentinel-user and no password for it; add sentinel-password or "
        "sentinel-password-file"};
  }
  return taken;
}

Result<> take_tls(const Table& table, const std::string& folder, Upstream& upstream) {
  if (const auto key = key_starting(table, "tls-"); key && !upstream.tls) {
    return Error{fmt::format(
        "has {}, but its url does not ask for TLS; start the url with {}://, or remove the key",
        *key, upstream.sentinels.empty() ? "rediss" : "rediss+sentinel")};
  }
  if (table.contains("tls-key-file") && !table.contains("tls-cert-file")) {
    return Error{"has a tls-key-file and no certificate for it; add tls-cert-file"};
  }
  if (table.contains("tls-server-name")) {
    const std::string name = to_lower(trim(table.at("tls-server-name")));
    // One colon is a port's; an IPv6 address has more.
    if (!is_host(name) || std::ranges::count(name, ':') == 1) {
      return Error{
          "tls-server-name is not a host's name; write a name that the upstream's certificate "
          "covers, with no scheme, port or *"};
    }
    upstream.tls_server_name = name;
  }
  Result<> taken = take_path(table, "tls-ca-file", folder, upstream.tls_ca_file);
  if (taken) taken = take_path(table, "tls-cert-file", folder, upstream.tls_cert_file);
  upstream.tls_key_file = upstream.tls_cert_file;  // one file may hold both
  if (taken) taken = take_path(table, "tls-key-file", folder, upstream.tls_key_file);
  return taken;
}

// For what other clients call a key of their own. The first match wins.
std::optional<std::string_view> advice_for_foreign_key(const std::string& key) {
  static constexpr std::pair<std::string_view, std::string_view> kAdvice[] = {
      {"tls ssl use-tls use-ssl secure", "for TLS, start its url with rediss://"},
      {"*insecure* *verify* ssl-cert-reqs *check-hostname",
       "certificates and names are always verified, against tls-ca-file and tls-server-name if "
       "they are given"},
      {"tls-key*pass* ssl-password", "give a tls-key-file that is not encrypted"},
      {"ca ca-* cacert* cafile ssl-ca* tls-ca*", "the authorities' certificates go in tls-ca-file"},
      {"cert cert-file certfile ssl-cert*", "the client's certificate goes in tls-cert-file"},
      {"key key-file keyfile ssl-key*", "the client's key goes in tls-key-file"},
      {"sni servername", "the name to verify is tls-server-name"},
      {"sentinel sentinels master master-name mastername sentinel-master* service-name",
       "the sentinels and the master's name go in its url: redis+sentinel://HOST,HOST/MASTER"},
      {"transparent proxy", "write mode = \"transparent\""},
  };
  for (const auto& [patterns, advice] : kAdvice) {
    if (matches_any(patterns, key)) return advice;
  }
  return std::nullopt;
}

}  // namespace

std::string Upstream::shown_url() const {
  const std::string_view scheme = tls ? "rediss" : "redis";
  if (endpoint.is_unix()) return endpoint.shown();
  if (sentinels.empty()) return fmt::format("{}://{}", scheme, endpoint.host_and_port());
  std::string hosts;
  for (const Endpoint& each : sentinels) hosts += (hosts.empty() ? "" : ",") + each.host_and_port();
  return fmt::format("{}+sentinel://{}/{}", scheme, hosts, printable(sentinel_master));
}

std::span<const std::string_view> upstream_keys() {
  static constexpr auto kKeys = std::to_array<std::string_view>(
      {"database", "url", "mode", "user", "password", "password-file", "max-stale",
       "stale-if-error", "tls-ca-file", "tls-cert-file", "tls-key-file", "tls-server-name",
       "sentinel-user", "sentinel-password", "sentinel-password-file"});
  return kKeys;
}

std::string explain_unknown_upstream_key(std::string_view name) {
  const std::string key = canonical(name);
  if (key == "host" || key == "db") {
    return fmt::format("[[upstream]] has no key {}; {}", key, kUpstreamAddressAdvice);
  }
  const std::string unknown = "[[upstream]] has no key " + echo(name);
  if (const auto advice = advice_for_foreign_key(key)) {
    return fmt::format("{}; {}", unknown, *advice);
  }
  if (const auto near = nearest(key, upstream_keys())) {
    return fmt::format("{}; the nearest is {}", unknown, *near);
  }
  const std::string keys =
      fmt::format("{}; its keys are {}", unknown, fmt::join(upstream_keys(), ", "));
  const auto advice = advice_for_redis_directive(name);
  return advice ? fmt::format("{}. {}", keys, *advice) : keys;
}

Result<Upstream> parse_upstream(const Table& table, const std::string& folder) {
  if (!table.contains("database")) {
    return Error{
        "has no database; add the local one that holds the copies, such as database = 1, or "
        "database = \"all\""};
  }
  if (!table.contains("url")) return Error{fmt::format("has no url; {}", kUrlForms)};
  Upstream upstream;
  Result<> taken = take_database(table, upstream);
  if (taken) taken = take_url(table, upstream);
  if (taken) taken = take_mode(table, upstream);
  if (taken) taken = take_staleness(table, upstream);
  if (taken) taken = take_login(table, folder, upstream);
  if (taken) taken = take_sentinel_login(table, folder, upstream);
  if (taken) taken = take_tls(table, folder, upstream);
  if (!taken) return taken.error();
  return upstream;
}

}  // namespace larder::config
