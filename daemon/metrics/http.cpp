#include "daemon/metrics/http.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace larder::metrics {
namespace {

constexpr std::string_view kTextType = "text/plain; charset=utf-8";
constexpr std::string_view kPageType = "text/plain; version=0.0.4; charset=utf-8";

std::string response(std::string_view status, std::string_view body, bool sends_body = true,
                     std::string_view type = kTextType) {
  return fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\n"
      "Connection: close\r\n\r\n{}",
      status, type, body.size(), sends_body ? body : "");
}

}  // namespace

std::optional<std::string> respond(std::string_view received,
                                   const std::function<std::string_view()>& page) {
  const std::string_view request = received.substr(0, kMaxRequestSize);
  const auto has = [&](std::string_view text) { return request.find(text) != request.npos; };
  const std::vector<std::string_view> words = split_words(request.substr(0, request.find('\n')));
  // The first line is judged at once, so that a Redis client at the wrong port need not time out.
  if (has("\n") && (words.size() != 3 || !words[2].starts_with("HTTP/1."))) {
    return response("400 Bad Request", "This is Larder's metrics-port, which speaks HTTP/1.\n");
  }
  if (!has("\n\r\n") && !has("\n\n")) {
    if (request.size() < kMaxRequestSize) return std::nullopt;
    return response("431 Request Header Fields Too Large",
                    fmt::format("A request may have {} bytes.\n", kMaxRequestSize));
  }

  const bool is_get = words[0] == "GET";
  if (!is_get && words[0] != "HEAD") return response("405 Method Not Allowed", "Use GET.\n");
  if (words[1].substr(0, words[1].find('?')) != "/metrics") {
    return response("404 Not Found", "Larder's metrics are at /metrics.\n", is_get);
  }
  return response("200 OK", page(), is_get, kPageType);
}

}  // namespace larder::metrics
