// The checks that every function of the C API makes before it does anything.
#pragma once

#include <bit>

#include "client/src/session.hpp"
#include "client/src/thread_state.hpp"
#include "shm/collection.hpp"

namespace larder::client {

static_assert(LARDER_MAX_KEY_SIZE == shm::kMaxKeySize &&
              LARDER_MAX_VALUE_SIZE == shm::kMaxValueSize);
static_assert(LARDER_DATABASES == shm::kDatabases && LARDER_NO_TTL == shm::kNoDeadline);
static_assert(LARDER_MAX_MEMBER_SIZE == shm::kMaxNameSize);
static_assert(LARDER_WRONG_TYPE == static_cast<int>(Status::kWrongType) &&
              LARDER_PENDING == static_cast<int>(Status::kPending) &&
              LARDER_QUEUE_FULL == static_cast<int>(Status::kQueueFull));
static_assert(LARDER_POST == shm::kPost && LARDER_DEADLINE == shm::kDeadline &&
              LARDER_KEEP_TTL == shm::kKeepTtl && LARDER_IF_ABSENT == shm::kIfAbsent &&
              LARDER_IF_PRESENT == shm::kIfPresent && LARDER_IF_EQUAL == shm::kIfEqual);

inline Status null_argument() {
  return fail(Status::kInvalidArgument, {"a pointer that the call needs is NULL"});
}

inline bool is_null(const void* data, size_t size) { return data == nullptr && size != 0; }

inline Status check_key(const void* key, size_t size) {
  if (size > shm::kMaxKeySize) [[unlikely]] {
    return fail(Status::kTooLarge, {"the key is longer than 64 KiB; use a hash of it"});
  }
  return is_null(key, size) ? null_argument() : Status::kOk;
}

inline Status check_value(const void* value, size_t size) {
  if (size > shm::kMaxValueSize) [[unlikely]] {
    return fail(Status::kTooLarge, {"the value is longer than 64 MiB; split it over several keys"});
  }
  return is_null(value, size) ? null_argument() : Status::kOk;
}

inline Status check_ttl(int64_t ttl_ms) {
  if (ttl_ms > 0) return Status::kOk;
  return fail(Status::kInvalidArgument, {"a TTL must be above zero; use LARDER_NO_TTL for none"});
}

inline constexpr unsigned kConditions = LARDER_IF_ABSENT | LARDER_IF_PRESENT | LARDER_IF_EQUAL;

inline Status check_flags(unsigned flags, unsigned allowed) {
  if ((flags & ~allowed) == 0 && std::popcount(flags & kConditions) <= 1) return Status::kOk;
  return fail(Status::kInvalidArgument, {"this call does not take those flags; see larder.h"});
}

// The first that is not OK.
template <class... More>
Status first_failure(Status first, More... more) {
  if constexpr (sizeof...(more) == 0) {
    return first;
  } else {
    return first != Status::kOk ? first : first_failure(more...);
  }
}

// Sends a request whose arguments have been checked, with the outcome `checked`.
inline Status submit(larder_client* client, Status checked, const Call& call, Answer& answer) {
  if (checked != Status::kOk) return checked;
  if (client == nullptr) return null_argument();
  if (Session* session = client->session()) return session->start(call);
  return ThreadState::of(*client).call(call, answer);
}

inline Status submit(larder_client* client, Status checked, const Call& call) {
  Answer answer;
  return submit(client, checked, call, answer);
}

inline int64_t room_in(size_t capacity) {
  return static_cast<int64_t>(std::min(capacity, shm::kMaxValueSize));
}

}  // namespace larder::client
