#include "session_lock.hpp"

#include <poll.h>

#include <chrono>
#include <utility>

namespace larder_php {
namespace {

constexpr int64_t kLongestLeaseMs = int64_t{24} * 60 * 60 * 1000;

// Waits for the completion of the one request under way, which is sure to come by its deadline.
const larder_completion& await_completion(larder_session* session) {
  for (;;) {
    if (larder_session_spin(session) == 0) {
      pollfd wanted{larder_session_fd(session), POLLIN, 0};
      poll(&wanted, 1, -1);
    }
    if (const larder_completion* completion = larder_session_next(session)) return *completion;
  }
}

}  // namespace

String SessionLock::acquire(std::string_view key, int64_t wait_ms) {
  larder_session* holder = connection_.lease_holder();
  if (holder == nullptr) return string_of(larder_last_error());
  // The library expects larder_session_next() to be called until it gives null, which the last
  // acquire() did not do.
  larder_session_next(holder);

  const auto began = std::chrono::steady_clock::now();
  larder_read read{key.data(), key.size(), nullptr, 0, 0, 0, LARDER_OK};
  const larder_lease_terms terms{0, kLongestLeaseMs, wait_ms};
  uint64_t lease = 0;
  larder_status status = larder_session_get_or_lease(holder, 0, &read, &terms, &lease);
  const char* message = larder_last_error();
  if (status == LARDER_PENDING) {
    const larder_completion& completion = await_completion(holder);
    status = completion.status;
    message = completion.message;
  }
  if (status == LARDER_MISS) {
    lease_ = lease;
    return nullptr;
  }
  String problem = string_of(message);
  // A request that has timed out may yet be granted, and nobody would be there to release it.
  connection_.close_lease_holder();
  if (status == LARDER_OK || status == LARDER_BUFFER_TOO_SMALL || status == LARDER_WRONG_TYPE) {
    return string_of("another program has written the key of this session's lock; delete that key");
  }
  const bool has_waited_in_full =
      std::chrono::steady_clock::now() - began >= std::chrono::milliseconds(wait_ms - 1);
  if (status == LARDER_UNAVAILABLE && has_waited_in_full &&
      larder_ping(connection_.client()) == LARDER_OK) {
    return string_of(
        "another request still holds this session's lock; call session_write_close() "
        "sooner, or raise larder.lock_wait_ms");
  }
  return problem;
}

void SessionLock::release() {
  if (lease_ != 0) larder_session_release(connection_.lease_holder(), std::exchange(lease_, 0));
}

}  // namespace larder_php
