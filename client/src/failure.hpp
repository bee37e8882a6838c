#pragma once

#include <larder/larder.h>

#include <initializer_list>
#include <new>
#include <string_view>

#include "shm/records.hpp"

namespace larder::client {

using shm::Status;

// Joins `parts` into this thread's last error, without throwing, and returns `status`.
[[gnu::cold, gnu::noinline]] Status fail(Status status,
                                         std::initializer_list<std::string_view> parts);
const char* last_error();
std::string_view errno_text(int number);

inline bool is_failure(Status status) {
  return status != Status::kOk && status != Status::kMiss && status != Status::kBufferTooSmall &&
         status != Status::kConditionFailed;
}

// The failures that threads and sessions have in common. Each calls fail().
Status timed_out(Status status);
Status posts_timed_out();
Status explain_post_failure(Status status);
Status needs_later_daemon();
Status died_while_applying();
Status still_silent();

// Where C++ meets the C API: no exception gets past.
template <class Call>
larder_status guarded(Call call) noexcept {
  try {
    return static_cast<larder_status>(call());
  } catch (const std::bad_alloc&) {
    return static_cast<larder_status>(
        fail(Status::kOutOfMemory, {"this process is out of memory"}));
  }
}

inline std::string_view bytes_at(const void* data, size_t size) {
  return {static_cast<const char*>(data), size};
}

template <class T, class U>
void give(T* out, U value) {
  if (out != nullptr) *out = static_cast<T>(value);
}

}  // namespace larder::client
