#include "base/redis_url.hpp"

#include <fmt/core.h>
#include <sys/un.h>

#include <algorithm>
#include <charconv>

#include "base/text.hpp"

namespace larder {
namespace {

constexpr int kRedisPort = 6379;
constexpr size_t kMaxHostSize = 255;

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
  const auto number = port ? number_in(*port) : kRedisPort;
  if (!number || *number < 1 || *number > UINT16_MAX)
    return bad_url("has a port that is not from 1 to 65535");
  return Endpoint{host, *number};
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

Result<RedisUrl> parse_redis_url(std::string_view url) {
  RedisUrl parsed;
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
    parsed.typed_password = cut(user, ':').value_or("");
    parsed.password = percent_decoded(parsed.typed_password);
    parsed.user = percent_decoded(user);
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
    if (!path.starts_with('/') || path.size() >= sizeof(sockaddr_un::sun_path) ||
        path.find('\0') != path.npos) {
      return bad_url("needs an absolute path of at most 107 bytes");
    }
    parsed.endpoint = {path};
  } else {
    if (const auto path = cut(url, '/'); path && !path->empty()) {
      if (database) return bad_url("gives its database twice");
      database = path;
    }
    const Result<Endpoint> endpoint = parse_host_and_port(url);
    if (!endpoint) return endpoint.error();
    parsed.endpoint = *endpoint;
  }
  if (database) {
    parsed.database = number_in(*database);
    if (!parsed.database) return bad_url("has a database that is not a number");
  }
  return parsed;
}

}  // namespace larder
