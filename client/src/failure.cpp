#include "client/src/failure.hpp"

#include <pthread.h>

#include <cstdlib>
#include <cstring>
#include <utility>

namespace larder::client {
namespace {

constexpr size_t kErrorSize = 512;

// This thread's buffer for its last error, or null if there is no memory for it. It is not a
// thread_local, because it would then share the initial-exec model of ThreadState::t_threads, and
// take a third of the small reserve that dlopen() has for such variables.
char* error_buffer() {
  static pthread_key_t key;
  static bool has_key = false;
  static pthread_once_t once = PTHREAD_ONCE_INIT;  // unlike a static's guard, it survives a fork
  pthread_once(&once, [] { has_key = pthread_key_create(&key, std::free) == 0; });
  if (!has_key) return nullptr;
  void* buffer = pthread_getspecific(key);
  if (buffer == nullptr) {
    buffer = std::calloc(1, kErrorSize);
    if (pthread_setspecific(key, buffer) != 0) std::free(std::exchange(buffer, nullptr));
  }
  return static_cast<char*>(buffer);
}

}  // namespace

Status fail(Status status, std::initializer_list<std::string_view> parts) {
  char* const text = error_buffer();
  if (text == nullptr) return status;
  size_t size = 0;
  for (const std::string_view part : parts) size += part.copy(text + size, kErrorSize - 1 - size);
  text[size] = '\0';
  return status;
}

const char* last_error() {
  const char* const text = error_buffer();
  return text != nullptr ? text : "this process is out of memory";
}

std::string_view errno_text(int number) {
  const char* text = strerrordesc_np(number);
  return text != nullptr ? text : "unknown error";
}

Status timed_out(Status status) {
  return fail(status, {"timed out waiting for the daemon, and the request ",
                       status == Status::kUnavailable ? "was not applied" : "may still be applied",
                       "; check that larderd is running, or raise the timeout"});
}

Status posts_timed_out() {
  return fail(Status::kOutcomeUnknown, {"timed out waiting for posts, which may still be applied; "
                                        "check that larderd is running"});
}

Status explain_post_failure(Status status) {
  switch (status) {
    case Status::kOk: return status;
    case Status::kUnavailable:
      return fail(status, {"a post was not applied, as the daemon, its journal or its upstream was "
                           "unavailable; check larderd's log, and resend only what is safe to do "
                           "twice, as other posts may have been applied"});
    case Status::kOutcomeUnknown:
      return fail(status, {"the daemon, its journal or its upstream failed with posts under way, "
                           "which may be lost; check larderd's log"});
    default:
      return fail(status,
                  {"a post was refused: ", larder_strerror(static_cast<larder_status>(status)),
                   "; make the write without posting it to learn more"});
  }
}

Status needs_later_daemon() {
  return fail(Status::kIncompatible, {"this call needs a later daemon; upgrade larderd"});
}

Status died_while_applying() {
  return fail(Status::kOutcomeUnknown, {"the daemon died while applying the request; read the key "
                                        "to learn whether it took effect"});
}

Status still_silent() {
  return fail(Status::kUnavailable, {"the daemon has not answered since an earlier call timed out; "
                                     "check that larderd is running"});
}

}  // namespace larder::client
