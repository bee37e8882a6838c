// The reads that the segment cannot answer.
#pragma once

#include <span>

#include "client/src/session.hpp"

namespace larder::client {

enum class Purpose { kValue, kPeek };

[[gnu::cold, gnu::noinline]] Status read_through_daemon(Session& session, Purpose purpose,
                                                        larder_read& read);

// Makes the reads whose status is UNAVAILABLE, thousands to a request. Those that a failure keeps
// from being made get it as their status.
[[gnu::cold, gnu::noinline]] Status read_rest_through_daemon(Session& session,
                                                             std::span<larder_read> reads);

}  // namespace larder::client
