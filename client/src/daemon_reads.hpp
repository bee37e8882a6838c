// The reads that the segment cannot answer.
#pragma once

#include <span>

#include "client/src/thread_state.hpp"

namespace larder::client {

enum class Purpose { kValue, kPeek };

[[gnu::cold, gnu::noinline]] Status read_through_daemon(larder_client* client, Purpose purpose,
                                                        larder_read& read);
// The read's buffer takes the value from `offset` on, and its len is the size of the whole.
[[gnu::cold, gnu::noinline]] Status read_range_through_daemon(larder_client* client,
                                                              larder_read& read, size_t offset);

// Performs the reads whose status is UNAVAILABLE, thousands to a request. If a request fails, the
// reads that remain get its failure as their status.
[[gnu::cold, gnu::noinline]] Status read_rest_through_daemon(ThreadState& thread,
                                                             std::span<larder_read> reads);
// For a session, whose one completion answers all the reads.
[[gnu::cold, gnu::noinline]] Status start_reading_all(larder_client* client,
                                                      std::span<larder_read> reads);

}  // namespace larder::client
