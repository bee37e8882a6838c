#include "daemon/server/service.hpp"

#include <fmt/format.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "daemon/server/system.hpp"

namespace larder::server {

shm::Fd take_activated_socket() {
  const int count = sd_listen_fds(/*unset_environment=*/1);
  for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + count; ++fd) {
    if (sd_is_socket(fd, AF_UNIX, SOCK_SEQPACKET, /*listening=*/1) > 0) return shm::Fd(fd);
  }
  return {};
}

void notify_ready(std::string_view status) {
  sd_notify(0, fmt::format("READY=1\nSTATUS={}", status).c_str());
}

void notify_reloading() {
  sd_notify(0, fmt::format("RELOADING=1\nMONOTONIC_USEC={}", SystemClock().monotonic_us()).c_str());
}

void notify_stopping() { sd_notify(0, "STOPPING=1"); }

void notify_status(std::string_view status) {
  sd_notify(0, fmt::format("STATUS={}", status).c_str());
}

// Ten minutes: enough to recover, move or save the largest segment.
void extend_start_timeout() { sd_notify(0, "EXTEND_TIMEOUT_USEC=600000000"); }

Watchdog::Watchdog() {
  uint64_t limit_us = 0;
  if (sd_watchdog_enabled(0, &limit_us) <= 0) return;
  interval_us_ = static_cast<int64_t>(limit_us / 3);
  due_us_ = 0;
}

void Watchdog::feed(int64_t now_us) {
  if (now_us < due_us_) return;
  sd_notify(0, "WATCHDOG=1");
  due_us_ = now_us + interval_us_;
}

}  // namespace larder::server
