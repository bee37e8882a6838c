#include "base/redis_url.hpp"

#include <fmt/format.h>
#include <sys/un.h>

#include <algorithm>
#include <charconv>

#include "base/text.hpp"

namespace larder {
namespace {

constexpr int kRedisPort = 6379;
constexpr int kSentinelPort = 26379;
constexpr size_t kMaxHostSize = 255;
constexpr size_t kMaxSentinels = 16;

struct Scheme {
  bool is_unix = false;
  bool tls = false;
  bool sentinel = false;
};

std::optional<Scheme> scheme_of(std::string_view url) {
  const size_t colon = url.find("://");
  if (colon == std::string_view::npos) return std::nullopt;
  std::string name = to_lower(url.substr(0, colon));
  if (name == "unix") return Scheme{.is_unix = true};
  const bool sentinel = name.ends_with("+sentinel") || name.ends_with("-sentinel");
  if (sentinel) name.resize(name.find_last_of("+-"));
  const bool tls = name == "rediss" || name == "valkeys";
  if (!tls && name != "redis" && name != "valkey") return std::nullopt;
  return Scheme{.tls = tls, .sentinel = sentinel};
}

std::optional<int> number_in(std::string_view digits) {
  const char* end = digits.data() + digits.size();
  int number = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  if (error != std::errc() || stop != end || number < 0) return std::nullopt;
  return number;
}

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

Error bad_url(std::string_view fault, const Scheme& scheme) {
  if (scheme.sentinel) return Error{fmt::format("url {}; write {}", fault, kSentinelUrlForm)};
  return Error{fmt::format("url {}; {}", fault, kUrlForms)};
}

Result<Endpoint> parse_host_and_port(std::string_view text, const Scheme& scheme) {
  if (text.find(',') != std::string_view::npos) {
    return Error{"url lists several hosts; give one, which for a cluster may be any node"};
  }
  std::optional<std::string_view> port;
  if (text.starts_with('[')) {
    text.remove_prefix(1);
    auto rest = cut(text, ']');
    if (rest) port = cut(*rest, ':');
    if (!rest || !rest->empty()) return bad_url("has a malformed IPv6 address", scheme);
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
  if (!is_host(host)) return bad_url("has no valid host", scheme);
  const auto number = port ? number_in(*port) : scheme.sentinel ? kSentinelPort : kRedisPort;
  if (!number || *number < 1 || *number > UINT16_MAX)
    return bad_url("has a port that is not from 1 to 65535", scheme);
  return Endpoint{host, *number};
}

Result<std::vector<Endpoint>> parse_sentinels(std::string_view hosts, const Scheme& scheme) {
  std::vector<Endpoint> sentinels;
  for (std::optional<std::string_view> rest = hosts; rest;) {
    std::string_view host = *rest;
    rest = cut(host, ',');
    while (host.starts_with(' ')) host.remove_prefix(1);
    const Result<Endpoint> sentinel = parse_host_and_port(host, scheme);
    if (!sentinel) return sentinel.error();
    if (std::ranges::count(sentinels, *sentinel) != 0) {
      return Error{"url lists a sentinel twice; give each once"};
    }
    sentinels.push_back(*sentinel);
    if (sentinels.size() > kMaxSentinels) {
      return Error{fmt::format("url lists too many sentinels; give at most {}", kMaxSentinels)};
    }
  }
  return sentinels;
}

// Takes the master's name from MASTER[/DB], and leaves the database.
Result<std::string> take_master(std::optional<std::string_view>& path, const Scheme& scheme) {
  std::string_view typed = path.value_or("");
  path = cut(typed, '/');
  // A number alone is taken for a database in a URL that lacks the master's name.
  if (typed.empty() || (!path && number_in(typed))) return bad_url("names no master", scheme);
  std::string master = percent_decoded(typed);
  if (master.size() > kMaxHostSize ||
      std::ranges::any_of(master, [](unsigned char byte) { return byte <= ' '; })) {
    return bad_url("has no valid name for its master", scheme);
  }
  return master;
}

}  // namespace

std::string Endpoint::host_and_port() const {
  return host.find(':') != std::string::npos ? fmt::format("[{}]:{}", host, port)
                                             : fmt::format("{}:{}", host, port);
}

std::string Endpoint::shown() const {
  return is_unix() ? "unix://" + printable(host) : "redis://" + host_and_port();
}

bool is_host(std::string_view text) {
  return !text.empty() && text.size() <= kMaxHostSize && std::ranges::all_of(text, [](char byte) {
    return std::isalnum(static_cast<unsigned char>(byte)) != 0 ||
           std::string_view("._-:%").find(byte) != std::string_view::npos;
  });
}

Result<UpstreamUrl> parse_upstream_url(std::string_view url) {
  const std::optional<Scheme> scheme = scheme_of(url);
  if (!scheme) {
    return Error{fmt::format("url has no known scheme; {}; for TLS, rediss://; for Sentinel, {}",
                             kUrlForms, kSentinelUrlForm)};
  }
  UpstreamUrl parsed;
  parsed.tls = scheme->tls;
  const bool is_unix = scheme->is_unix;
  url.remove_prefix(url.find("://") + 3);
  // Split at the last @, since people often leave an @ in a password unescaped.
  const size_t at = !is_unix ? url.rfind('@') : url.starts_with('/') ? url.npos : url.find("@/");
  if (at != std::string_view::npos) {
    std::string_view user = url.substr(0, at);
    parsed.typed_password = cut(user, ':').value_or("");
    parsed.password = percent_decoded(parsed.typed_password);
    parsed.user = percent_decoded(user);
    url.remove_prefix(at + 1);
  }

  std::optional<std::string_view> database = cut(url, '?');
  if (database) {
    if (!to_lower(*database).starts_with("db=") || database->find('&') != std::string_view::npos) {
      return bad_url("has an option other than db", *scheme);
    }
    database->remove_prefix(3);
  }
  if (is_unix) {
    const std::string path = percent_decoded(url);
    if (!path.starts_with('/') || path.size() >= sizeof(sockaddr_un::sun_path) ||
        path.find('\0') != path.npos) {
      return bad_url("needs an absolute path of at most 107 bytes", *scheme);
    }
    parsed.endpoint = {path};
  } else {
    std::optional<std::string_view> path = cut(url, '/');
    if (scheme->sentinel) {
      const Result<std::vector<Endpoint>> sentinels = parse_sentinels(url, *scheme);
      if (!sentinels) return sentinels.error();
      const Result<std::string> master = take_master(path, *scheme);
      if (!master) return master.error();
      parsed.sentinels = *sentinels;
      parsed.sentinel_master = *master;
      parsed.endpoint = sentinels->front();
    } else {
      const Result<Endpoint> endpoint = parse_host_and_port(url, *scheme);
      if (!endpoint) return endpoint.error();
      parsed.endpoint = *endpoint;
    }
    if (path && !path->empty()) {
      if (database) return bad_url("gives its database twice", *scheme);
      database = path;
    }
  }
  if (database) {
    parsed.database = number_in(*database);
    if (!parsed.database) return bad_url("has a database that is not a number", *scheme);
  }
  return parsed;
}

Result<RedisUrl> parse_redis_url(std::string_view url) {
  const std::optional<Scheme> scheme = scheme_of(url);
  if (!scheme) return bad_url("has no known scheme", {});
  if (scheme->tls) {
    return Error{
        "url asks for TLS, which only an [[upstream]] speaks; use a local tunnel, such as stunnel"};
  }
  if (scheme->sentinel) {
    return Error{"url is Sentinel's, which only an [[upstream]] asks; give the master's own url"};
  }
  const Result<UpstreamUrl> parsed = parse_upstream_url(url);
  if (!parsed) return parsed.error();
  return static_cast<const RedisUrl&>(*parsed);
}

}  // namespace larder
