#pragma once

#include <cstddef>

namespace larder::commands {

// maxclients, which the fronts share.
struct ClientCount {
  size_t limit = 0;
  size_t connected = 0;

  bool full() const { return connected >= limit; }
};

// Held by a client while it is connected.
class CountedClient {
 public:
  explicit CountedClient(ClientCount& client_count) : client_count_(client_count) {
    ++client_count_.connected;
  }
  CountedClient(const CountedClient&) = delete;
  CountedClient& operator=(const CountedClient&) = delete;
  ~CountedClient() { --client_count_.connected; }

 private:
  ClientCount& client_count_;
};

}  // namespace larder::commands
