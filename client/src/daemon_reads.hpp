// The reads that the segment cannot answer.
#pragma once

#include <span>

#include "client/src/thread_state.hpp"

namespace larder::client {

enum class Purpose { kValue, kPeek };

[[gnu::cold, gnu::noinline]] Status read_through_daemon(ThreadState& thread, Purpose purpose,
                                                        larder_read& read);

// Makes the reads whose status is UNAVAILABLE, thousands to a request. Those that a failure keeps
// from being made get it as their status.
[[gnu::cold, gnu::noinline]] Status read_rest_through_daemon(ThreadState& thread,
                                                             std::span<larder_read> reads);

}  // namespace larder::client
