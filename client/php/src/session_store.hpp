// PHP's sessions, from one's start to its close. A failure is a warning, and FAILURE.
#pragma once

#include <string>

#include "session_lock.hpp"

namespace larder_php {

// It comes before larder.prefix, so that clearing a pool's cache logs nobody out.
inline constexpr std::string_view kSessionKeyPrefix = "php-session:";

// Lifetimes are seconds.
class SessionStore {
 public:
  SessionStore(Connection& connection, std::string_view prefix);

  // For session.use_strict_mode, which asks before it reads.
  bool may_exist(zend_string* id);
  // Takes the session's lock too.
  zend_result read(zend_string* id, zend_long lifetime, zend_string*& data);
  zend_result write(zend_string* id, zend_string* data, zend_long lifetime);
  zend_result renew(zend_string* id, zend_long lifetime) const;
  zend_result destroy(zend_string* id);
  void unlock();

 private:
  String key_of(zend_string* id, std::string_view kind = kSessionKeyPrefix) const;
  bool is_locked(zend_string* id) const { return id_ && zend_string_equals(id_.get(), id); }
  zend_result lock(zend_string* id);

  larder_client* client_;
  std::string prefix_;
  SessionLock lock_;
  // What may_exist() has to tell the next read.
  String found_id_;
  String check_failure_;
  // Of the session that is locked.
  String id_;
  String stored_;  // what it held when it was last read or written
  pid_t process_ = 0;
};

}  // namespace larder_php
