#pragma once

#include <sys/eventfd.h>

#include <functional>
#include <mutex>
#include <vector>

#include "shm/fd.hpp"

namespace larder::persist {

// How other threads have something done on the daemon's own, between writes.
class Inbox {
 public:
  // Readable while messages wait.
  int fd() const { return event_.get(); }

  void post(std::function<void()> message) {
    const std::lock_guard lock(mutex_);
    messages_.push_back(std::move(message));
    eventfd_write(event_.get(), 1);
  }

  // Takes what has been posted, in order.
  std::vector<std::function<void()>> take() {
    const std::lock_guard lock(mutex_);
    eventfd_t ignored = 0;
    eventfd_read(event_.get(), &ignored);
    return std::exchange(messages_, {});
  }

 private:
  shm::Fd event_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
  std::mutex mutex_;
  std::vector<std::function<void()>> messages_;
};

}  // namespace larder::persist
