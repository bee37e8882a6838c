// A worker's connections. They outlast its requests, since connecting costs a thousand reads.
#pragma once

#include <sys/types.h>

#include <list>
#include <map>
#include <string>

#include "outdated_keys.hpp"

namespace larder_php {

struct Target {
  bool operator==(const Target&) const = default;

  std::string socket;  // or empty for the library's default
  int database = 0;
  int64_t timeout_ms = 0;
  bool fail_fast = false;
};

class Connection {
 public:
  Connection(Target target, larder_client* client, OutdatedKeys& outdated)
      : target_(std::move(target)), client_(client), outdated_(outdated) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  const Target& target() const { return target_; }
  larder_client* client() const { return client_; }
  OutdatedKeys& outdated() { return outdated_; }
  // The C API's session, which holds the locks of PHP's sessions. Null if it cannot be opened.
  larder_session* lease_holder();
  void close_lease_holder();
  // Ends its leases. Only between requests, when nothing else refers to the handles.
  void reopen();

 private:
  Target target_;
  larder_client* client_;
  OutdatedKeys& outdated_;
  larder_session* lease_holder_ = nullptr;
  pid_t lease_holder_process_ = 0;
};

// A connection, or else why there is none.
struct Opened {
  Connection* connection = nullptr;
  const char* problem = nullptr;
};

class Connections {
 public:
  static constexpr size_t kMax = 256;

  // It does not wait: a new connection dials at its first call.
  Opened to(const Target& target);
  void reopen_all();
  void delete_outdated_keys();

 private:
  std::map<std::pair<std::string, int>, OutdatedKeys> outdated_;  // by socket and database
  std::list<Connection> connections_;
};

}  // namespace larder_php
