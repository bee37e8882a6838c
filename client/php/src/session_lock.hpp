// A lock that the daemon frees when its holder dies: a lease on a key that nobody ever writes. Like
// every lease, it is lost if the daemon restarts.
#pragma once

#include "connections.hpp"

namespace larder_php {

class SessionLock {
 public:
  explicit SessionLock(Connection& connection) : connection_(connection) {}
  SessionLock(const SessionLock&) = delete;
  SessionLock& operator=(const SessionLock&) = delete;
  ~SessionLock() { release(); }

  // No lock may be held already. Returns null once the lock is held, and otherwise what went wrong.
  String acquire(std::string_view key, int64_t wait_ms);
  void release();

 private:
  Connection& connection_;
  uint64_t lease_ = 0;
};

}  // namespace larder_php
