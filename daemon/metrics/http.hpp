// As much HTTP/1 as a scraper needs: one GET or HEAD on each connection.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace larder::metrics {

// For the request line and the headers together.
inline constexpr size_t kMaxRequestSize = 8 << 10;

// The response to what a client has sent so far, or nothing if its request is not yet whole. It
// calls `page` only for a valid request for /metrics, and repeats nothing that the client sent.
std::optional<std::string> respond(std::string_view received,
                                   const std::function<std::string_view()>& page);

}  // namespace larder::metrics
