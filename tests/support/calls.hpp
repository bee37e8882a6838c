// Short forms of the C API, and what a test needs to follow its child processes.
#pragma once

#include <larder/larder.h>
#include <sys/mman.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "tests/support/daemon.hpp"

namespace larder::test {

// A child's assertion: Process::fork() prints the exception and exits with 1.
inline void require(bool holds, std::string_view what) {
  if (!holds) throw std::runtime_error(std::string(what) + "; last error: " + larder_last_error());
}

inline void require_ok(larder_status status) {
  require(status == LARDER_OK, larder_strerror(status));
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

inline std::string numbered(std::string_view prefix, uint64_t number) {
  return std::string(prefix) + std::to_string(number);
}

inline larder_status set(const Handle& client, std::string_view key, std::string_view value,
                         int64_t ttl_ms = LARDER_NO_TTL) {
  return larder_set(client.get(), key.data(), key.size(), value.data(), value.size(), ttl_ms);
}

inline larder_status post(const Handle& client, std::string_view key, std::string_view value,
                          int64_t ttl_ms = LARDER_NO_TTL) {
  return larder_post_set(client.get(), key.data(), key.size(), value.data(), value.size(), ttl_ms);
}

inline larder_status del(const Handle& client, std::string_view key, unsigned flags = 0) {
  return larder_del_with(client.get(), key.data(), key.size(), flags, nullptr, 0);
}

inline larder_status incr(const Handle& client, std::string_view key, int64_t by = 1,
                          unsigned flags = 0) {
  return larder_incr_with(client.get(), key.data(), key.size(), by, LARDER_NO_TTL, flags, nullptr,
                          nullptr);
}

inline bool exists(const Handle& client, std::string_view key) {
  return larder_exists(client.get(), key.data(), key.size()) == LARDER_OK;
}

inline const std::string kMissing = "(no such key)";

// The value, or the status in brackets.
inline std::string get(const Handle& client, std::string_view key, size_t room = 256) {
  std::string value(room, '\0');
  size_t size = 0;
  const larder_status status =
      larder_get(client.get(), key.data(), key.size(), value.data(), room, &size);
  if (status != LARDER_OK) return std::string("(") + larder_strerror(status) + ')';
  value.resize(size);
  return value;
}

inline void fill(const Handle& client, std::string_view prefix, int count, size_t size,
                 int64_t ttl_ms = LARDER_NO_TTL) {
  const std::string value(size, 'f');
  for (int i = 0; i < count; ++i) require_ok(post(client, numbered(prefix, i), value, ttl_ms));
  require_ok(larder_sync(client.get()));
}

// A few keys stay on every page, so the next size fits only if they are moved.
inline void leave_sparse_pages(const Handle& client, int round) {
  const size_t size = size_t{200} << (round % 4);
  const int count = static_cast<int>(3'000'000 / (size + 40));
  const std::string prefix = numbered("filler", size) + ':';
  fill(client, prefix, count, size);
  for (int i = 0; i < count; ++i) {
    if (i % 16 != 0) require_ok(del(client, numbered(prefix, i), LARDER_POST));
  }
  require_ok(larder_sync(client.get()));
}

inline uint64_t size_of(const Handle& client) {
  uint64_t keys = 0;
  require_ok(larder_size(client.get(), &keys));
  return keys;
}

inline larder_status open_client(const std::string& socket, Handle& out, bool lazy = false,
                                 std::chrono::milliseconds timeout = kPatience) {
  const std::unique_ptr<larder_options, decltype(&larder_options_free)> options(
      larder_options_new(), larder_options_free);
  larder_options_set_lazy_connect(options.get(), lazy ? 1 : 0);
  larder_options_set_timeout(options.get(), timeout.count());
  larder_client* client = nullptr;
  const larder_status status = larder_open(socket.c_str(), options.get(), &client);
  out.reset(client);
  return status;
}

// Whether the daemon comes to have this many channels, besides the one that asks.
inline bool settles_at_clients(const Daemon& daemon, int64_t count) {
  return wait_until([&] { return daemon.info_number("connected_clients") == count + 1; });
}

// A T that forked children share with their parent.
template <class T>
auto make_inherited() {
  void* memory =
      mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "mmap");
  const auto unmap = [](T* object) { munmap(object, sizeof(T)); };
  return std::unique_ptr<T, decltype(unmap)>(new (memory) T());
}

}  // namespace larder::test
