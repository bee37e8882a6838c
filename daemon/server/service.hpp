// What the daemon says to systemd, and takes from it. Without systemd each of these does nothing.
#pragma once

#include <cstdint>
#include <string_view>

#include "shm/fd.hpp"

namespace larder::server {

// The listening socket that a socket unit passed, if any.
shm::Fd take_activated_socket();

void notify_ready(std::string_view status);
void notify_reloading();
void notify_stopping();
// The line that systemctl status shows.
void notify_status(std::string_view status);
// Before a step of starting or stopping whose length depends on the size of the cache. It holds
// off the watchdog too.
void extend_start_timeout();

class Watchdog {
 public:
  Watchdog();
  // How long the loop may sleep before it must call feed().
  int64_t due_us() const { return due_us_; }
  void feed(int64_t now_us);

 private:
  int64_t interval_us_ = 0;
  int64_t due_us_ = INT64_MAX;
};

}  // namespace larder::server
