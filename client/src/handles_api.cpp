// The C API: opening and closing.
#include <sys/stat.h>

#include <cerrno>

#include "client/src/arguments.hpp"
#include "shm/socket_path.hpp"

using namespace larder;
using namespace larder::client;

namespace {

constexpr int64_t kMaxTimeoutMs = int64_t{24} * 60 * 60 * 1000;

std::string default_socket() {
  const char* named = secure_getenv("LARDER_SOCKET");
  if (named != nullptr && *named != '\0') return named;
  // It may be under /tmp, where another user could have put one.
  std::string own = shm::user_socket();
  struct stat status {};
  if (lstat(own.c_str(), &status) == 0 && status.st_uid == geteuid()) return own;
  return shm::kSystemSocket;
}

// Later threads connect too, perhaps after the program has changed its directory.
std::string absolute(std::string path) {
  const std::unique_ptr<char, void (*)(void*)> here(get_current_dir_name(), free);
  if (path.starts_with('/') || !here) return path;
  std::string whole = here.get() + ('/' + path);
  return shm::socket_address(whole) ? whole : path;
}

Status open_handle(const char* socket, larder_options options, larder_client*& out) {
  if (options.database < 0 || options.database >= shm::kDatabases) {
    return fail(Status::kInvalidArgument, {"the database must be from 0 to 15"});
  }
  if (options.timeout_ms < 1 || options.timeout_ms > kMaxTimeoutMs) {
    return fail(Status::kInvalidArgument, {"the timeout must be from 1 ms to one day"});
  }
  if (options.name.empty()) options.name = program_invocation_short_name;
  std::unique_ptr<Handle, void (*)(larder_client*)> handle(
      new Handle(absolute(socket != nullptr ? socket : default_socket()), std::move(options)),
      larder_close);
  ThreadState::register_handle(*handle);
  if (!handle->options().lazy_connect) {
    Deadline deadline = handle->deadline();
    const Status status = ThreadState::of(*handle).connect(deadline, /*patient=*/false);
    if (status != Status::kOk) return status;
  }
  out = handle.release();
  return Status::kOk;
}

}  // namespace

larder_options* larder_options_new(void) { return new (std::nothrow) larder_options; }

void larder_options_free(larder_options* options) { delete options; }

void larder_options_set_database(larder_options* options, int database) {
  if (options != nullptr) options->database = database;
}

void larder_options_set_timeout(larder_options* options, int64_t timeout_ms) {
  if (options != nullptr) options->timeout_ms = timeout_ms;
}

void larder_options_set_name(larder_options* options, const char* name) {
  guarded([&] {
    if (options != nullptr) options->name = name != nullptr ? name : "";
    return Status::kOk;
  });
}

void larder_options_set_lazy_connect(larder_options* options, int lazy) {
  if (options != nullptr) options->lazy_connect = lazy != 0;
}

void larder_options_set_fail_fast(larder_options* options, int fail_fast) {
  if (options != nullptr) options->fail_fast = fail_fast != 0;
}

larder_status larder_open(const char* socket, const larder_options* options, larder_client** out) {
  return guarded([&] {
    if (out == nullptr) return null_argument();
    *out = nullptr;
    return open_handle(socket, options != nullptr ? *options : larder_options(), *out);
  });
}

void larder_close(larder_client* client) {
  if (client == nullptr || client->session() != nullptr) return;
  guarded([&] {
    ThreadState::forget_handle(client->handle());
    return Status::kOk;
  });
  const std::lock_guard lock(process_lock());
  delete &client->handle();
}

const char* larder_socket(const larder_client* client) {
  return client != nullptr ? client->handle().socket().c_str() : nullptr;
}

int larder_is_down(larder_client* client) {
  bool is_down = false;
  guarded([&] {
    if (client == nullptr) return Status::kOk;
    ThreadState& thread = ThreadState::of(*client);
    is_down = client->handle().is_daemon_silent() ||
              (thread.try_ready_to_read() && !thread.view().control->daemon_present());
    return Status::kOk;
  });
  return is_down ? 1 : 0;
}

const char* larder_version(void) { return LARDER_VERSION; }

const char* larder_last_error(void) { return last_error(); }

const char* larder_strerror(larder_status status) {
  switch (status) {
    case LARDER_OK: return "ok";
    case LARDER_MISS: return "no such key";
    case LARDER_BUFFER_TOO_SMALL: return "the buffer is too small";
    case LARDER_OUT_OF_MEMORY: return "out of memory";
    case LARDER_UNAVAILABLE: return "the daemon is unavailable";
    case LARDER_OUTCOME_UNKNOWN: return "the outcome is unknown";
    case LARDER_CONDITION_FAILED: return "the condition does not hold";
    case LARDER_INVALID_ARGUMENT: return "invalid argument";
    case LARDER_NOT_INTEGER: return "not an integer, or out of range";
    case LARDER_TOO_LARGE: return "too large";
    case LARDER_PERMISSION_DENIED: return "permission denied";
    case LARDER_INCOMPATIBLE: return "the daemon is incompatible";
    case LARDER_COMPUTE_FAILED: return "the computation failed";
    case LARDER_COMMAND_FAILED: return "the command or script ended in an error";
    case LARDER_WRONG_TYPE: return "the key holds another type";
    case LARDER_PENDING: return "the request is under way";
    case LARDER_QUEUE_FULL: return "the session's queue is full";
  }
  return "unknown status";
}
