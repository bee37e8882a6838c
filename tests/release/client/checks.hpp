// What the parts of the client share. All of it is compiled against the released larder.h.
#pragma once

#include <future>
#include <string>
#include <vector>

#include "tests/support/calls.hpp"
#include "tests/support/checked_value.hpp"

namespace larder::test {

// Throws with the caller's line.
inline void check(bool holds, std::string_view detail = "", const char* file = __builtin_FILE(),
                  int line = __builtin_LINE()) {
  if (!holds) require(false, numbered(std::string(file) + ':', line) + ": " + std::string(detail));
}

inline Handle open_database(const std::string& socket, int database) {
  const std::unique_ptr<larder_options, decltype(&larder_options_free)> options(
      larder_options_new(), larder_options_free);
  larder_options_set_database(options.get(), database);
  larder_options_set_timeout(options.get(), kPatience.count());
  larder_client* client = nullptr;
  require_ok(larder_open(socket.c_str(), options.get(), &client));
  return Handle(client);
}

inline larder_write write_of(std::string_view key, std::string_view value,
                             int64_t ttl_ms = LARDER_NO_TTL) {
  return {key.data(), key.size(), value.data(), value.size(), ttl_ms};
}

// Runs body(0) to body(count - 1), each in a new thread, and throws what any of them threw.
template <class Body>
void in_threads(int count, Body body) {
  std::vector<std::future<void>> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.push_back(std::async(std::launch::async, body, i));
  for (auto& thread : threads) thread.get();
}

}  // namespace larder::test
