#pragma once

#include <condition_variable>
#include <latch>
#include <mutex>
#include <thread>

#include "shm/control.hpp"

namespace larder::server {

// Shows a daemon as present in both control pages while it lives.
//
// A thread locks their robust mutexes and ends without unlocking them, so it is always the kernel
// that clears them, after a stop as after a kill. Unlike the daemon, the kernel survives finding
// that someone has truncated or overwritten the control file meanwhile.
class Presence {
 public:
  Presence(shm::ControlPage& in_file, shm::ControlPage& in_segment)
      : thread_([this, &in_file, &in_segment](const std::stop_token& stop) {
          // The segment's mutex is locked last because the kernel releases them in reverse order,
          // and gives up at the first that is damaged.
          hold(in_file.presence);
          hold(in_segment.presence);
          holding_.count_down();
          std::mutex mutex;
          std::unique_lock lock(mutex);
          std::condition_variable_any().wait(lock, stop, [] { return false; });
        }) {
    holding_.wait();
  }

 private:
  static void hold(pthread_mutex_t& mutex) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
    pthread_mutex_lock(&mutex);
  }

  std::latch holding_{1};
  std::jthread thread_;
};

}  // namespace larder::server
