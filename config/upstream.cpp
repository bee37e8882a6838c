#include "config/upstream.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>

#include "base/text.hpp"
#include "config/password.hpp"
#include "config/paths.hpp"
#include "config/values.hpp"
#include "shm/segment.hpp"

namespace larder::config {
namespace {

constexpr int kRedisPort = 6379;
constexpr size_t kMaxHostSize = 255;
constexpr std::chrono::milliseconds kLeastMaxStale{20};
constexpr std::string_view kUrlForms =
    "write redis://[USER:PASSWORD@]HOST[:PORT][/DB] or unix://[USER:PASSWORD@]/PATH[?db=DB]";

// Splits off what follows the first `separator`.
std::optional<std::string_view> cut(std::string_view& text, char separator) {
  const size_t place = text.find(separator);
  if (place == std::string_view::npos) return std::nullopt;
  const std::string_view rest = text.substr(place + 1);
  text = text.substr(0, place);
  return rest;
}

// A % that starts no escape stands for itself.
std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    uint8_t byte = 0;
    const bool escape = text[0] == '%' && text.size() >= 3 &&
                        std::from_chars(&text[1], &text[2] + 1, byte, 16).ptr == &text[2] + 1;
    decoded += escape ? static_cast<char>(byte) : text[0];
    text.remove_prefix(escape ? 3 : 1);
  }
  return decoded;
}

Error bad_url(std::string_view fault) { return Error{fmt::format("url {}; {}", fault, kUrlForms)}; }

Result<Endpoint> parse_host_and_port(std::string_view text) {
  if (text.find(',') != std::string_view::npos) {
    return Error{"url lists several hosts; give one, which for a cluster may be any node"};
  }
  std::optional<std::string_view> port;
  if (text.starts_with('[')) {
    text.remove_prefix(1);
    auto rest = cut(text, ']');
    if (rest) port = cut(*rest, ':');
    if (!rest || !rest->empty()) return bad_url("has a malformed IPv6 address");
  } else if (std::ranges::count(text, ':') > 1) {
    return Error{
        "url has several colons in its host; an IPv6 address goes in brackets: [::1]:6379"};
  } else {
    port = cut(text, ':');
  }
  // An IPv6 address may end in %25 and an interface's name, whose letter case matters.
  const size_t zone = std::min(text.find('%'), text.size());
  std::string host = to_lower(text.substr(0, zone)) + std::string(text.substr(zone));
  if (text.substr(zone).starts_with("%25")) host.erase(zone + 1, 2);
  if (!is_host(host)) return bad_url("has no valid host");
  const auto number = port ? parse_whole(*port, 1, UINT16_MAX) : Result<int64_t>(kRedisPort);
  if (!number) return bad_url("has a port that is not from 1 to 65535");
  return Endpoint{host, static_cast<int>(*number)};
}

Result<> check_upstream_password(std::string_view subject, std::string_view typed) {
  if (const Result<> valid = check_typed_password(typed, "password-file"); !valid) {
    return Error{fmt::format("{} {}", subject, valid.error().message)};
  }
  warn_of_variable(fmt::format("an [[upstream]]'s {}", subject), typed, "password-file");
  return {};
}

Result<> parse_url(std::string_view url, Upstream& upstream) {
  const size_t colon = url.find("://");
  const std::string scheme = to_lower(url.substr(0, colon));
  if (scheme == "rediss" || scheme == "valkeys") {
    return Error{
        "url asks for TLS, which Larder does not speak; use a local tunnel, such as stunnel"};
  }
  const bool is_unix = scheme == "unix";
  if (colon == std::string_view::npos || (!is_unix && scheme != "redis" && scheme != "valkey")) {
    return bad_url("has no known scheme");
  }
  url.remove_prefix(colon + 3);
  // The last @, since people leave a password's own unescaped.
  const size_t at = !is_unix ? url.rfind('@') : url.starts_with('/') ? url.npos : url.find("@/");
  if (at != std::string_view::npos) {
    std::string_view user = url.substr(0, at);
    const std::string_view typed = cut(user, ':').value_or("");
    if (Result<> valid = check_upstream_password("password in the url", typed); !valid)
      return valid;
    upstream.password = percent_decoded(typed);
    upstream.user = percent_decoded(user);
    url.remove_prefix(at + 1);
  }

  std::optional<std::string_view> database = cut(url, '?');
  if (database) {
    if (!to_lower(*database).starts_with("db=") || database->find('&') != std::string_view::npos) {
      return bad_url("has an option other than db");
    }
    database->remove_prefix(3);
  }
  if (is_unix) {
    const std::string path = percent_decoded(url);
    if (!path.starts_with('/') || path.size() > kMaxSocketPath || path.find('\0') != path.npos) {
      return bad_url("needs an absolute path of at most 107 bytes");
    }
    upstream.endpoint = {path};
  } else {
    if (const auto path = cut(url, '/'); path && !path->empty()) {
      if (database) return bad_url("gives its database twice");
      database = path;
    }
    const Result<Endpoint> endpoint = parse_host_and_port(url);
    if (!endpoint) return endpoint.error();
    upstream.endpoint = *endpoint;
  }
  const auto number = parse_whole(database.value_or("0"), 0, INT_MAX);
  if (!number) return bad_url("has a database that is not a number");
  upstream.remote_database = static_cast<int>(*number);
  return {};
}

}  // namespace

std::string Endpoint::shown() const {
  if (is_unix()) return "unix://" + printable(host);
  return host.find(':') != std::string::npos ? fmt::format("redis://[{}]:{}", host, port)
                                             : fmt::format("redis://{}:{}", host, port);
}

bool is_host(std::string_view text) {
  return !text.empty() && text.size() <= kMaxHostSize && std::ranges::all_of(text, [](char byte) {
    return std::isalnum(static_cast<unsigned char>(byte)) != 0 ||
           std::string_view("._-:%").find(byte) != std::string_view::npos;
  });
}

std::span<const std::string_view> upstream_keys() {
  static constexpr auto kKeys = std::to_array<std::string_view>(
      {"database", "url", "user", "password", "password-file", "max-stale"});
  return kKeys;
}

Result<Upstream> parse_upstream(const std::map<std::string, std::string>& table,
                                const std::string& folder) {
  if (!table.contains("database")) {
    return Error{"has no database; add the local one that holds the copies, such as database = 1"};
  }
  if (!table.contains("url")) return Error{fmt::format("has no url; {}", kUrlForms)};
  Upstream upstream;
  const auto database = parse_whole(table.at("database"), 0, shm::kDatabases - 1);
  if (!database) return Error{"database " + database.error().message};
  upstream.database = static_cast<int>(*database);
  if (const Result<> url = parse_url(trim(table.at("url")), upstream); !url) return url.error();
  if (table.contains("max-stale")) {
    const auto max_stale = parse_duration(table.at("max-stale"), kLeastMaxStale);
    if (!max_stale) return Error{"max-stale " + max_stale.error().message};
    upstream.max_stale = *max_stale;
  }

  if (table.contains("user")) {
    if (!upstream.user.empty()) return Error{"has a user in its url too; keep one"};
    upstream.user = table.at("user");
  }
  if (table.count("password") + table.count("password-file") + !upstream.password.empty() > 1) {
    return Error{"has more than one password; keep one of password, password-file and the url's"};
  }
  if (table.contains("password")) {
    upstream.password = table.at("password");
    const Result<> valid = check_upstream_password("password", upstream.password);
    if (!valid) return valid.error();
  }
  if (table.contains("password-file")) {
    const Result<std::string> path = parse_path(table.at("password-file"), folder, PATH_MAX - 1);
    if (!path) return Error{"password-file " + path.error().message};
    const Result<std::string> password = read_password_file("password-file", *path);
    if (!password) return password.error();
    upstream.password = *password;
  }
  if (!upstream.user.empty() && upstream.password.empty()) {
    return Error{
        "has a user and no password; add password or password-file (in a url, a password alone is "
        "written :PASSWORD@)"};
  }
  return upstream;
}

}  // namespace larder::config
