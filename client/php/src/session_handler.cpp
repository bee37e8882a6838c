#include "session_handler.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "bytes.hpp"
#include "messages.hpp"
#include "session_lock.hpp"
#include "settings.hpp"

namespace larder_php {
namespace {

constexpr std::string_view kLockKeyPrefix = "php-session-lock:";
constexpr zend_long kMaxLifetimeSeconds = zend_long{1} << 40;

zend_result refuse(const char* problem) {
  warn(problem);
  return FAILURE;
}

zend_result result_of(larder_status status) {
  return is_failure(status) ? refuse(larder_last_error()) : SUCCESS;
}

// Lasts from PHP's open to its close.
class SessionStore {
 public:
  explicit SessionStore(Connection& connection)
      : client_(connection.client()), prefix_(view_of(worker().prefix)), lock_(connection) {
    // No id has a colon, so then none can spell out the rest of another pool's prefix.
    if (!prefix_.empty() && !prefix_.ends_with(':')) prefix_ += ':';
  }

  zend_result read(zend_string* id, zend_long lifetime, zend_string*& data) {
    if (!check_failure_.empty()) return refuse(string_of(std::exchange(check_failure_, {}))->val);
    if (lifetime <= 0) return refuse("session.gc_maxlifetime must be above zero");
    if (!is_open(id) && lock(id) == FAILURE) return FAILURE;
    const String key = key_of(id);
    // Renewed first, so that it cannot expire under the request. A new one exists from now on, or
    // session.use_strict_mode would turn its id away from the browser's next request.
    larder_status status = larder_expire(client_, key->val, key->len, ttl_ms_of(lifetime), 0);
    if (status == LARDER_MISS) {
      status = larder_php::write(client_, view_of(key), "", ttl_ms_of(lifetime), LARDER_IF_ABSENT);
    }
    if (is_failure(status)) return result_of(status);
    Read found(client_, view_of(key));
    if (is_failure(found.status())) return result_of(found.status());
    stored_ = found.status() == LARDER_OK ? found.take() : string_of("");
    data = zend_string_copy(stored_.get());
    return SUCCESS;
  }

  // The lock can be lost, and does not reach other hosts. So the write has a condition too.
  zend_result write(zend_string* id, zend_string* data, zend_long lifetime) {
    const bool was_read = is_open(id) && stored_;
    const larder_status status =
        larder_php::write(client_, view_of(key_of(id)), view_of(data), ttl_ms_of(lifetime),
                          was_read ? LARDER_IF_EQUAL : 0, was_read ? view_of(stored_) : "");
    if (status == LARDER_CONDITION_FAILED) {
      return refuse(
          "the session was changed, deleted or evicted during this request, so the "
          "request's changes to it are not saved");
    }
    if (status == LARDER_OK && was_read) stored_.reset(zend_string_copy(data));
    return result_of(status);
  }

  zend_result renew(zend_string* id, zend_long lifetime) const {
    const String key = key_of(id);
    return result_of(larder_expire(client_, key->val, key->len, ttl_ms_of(lifetime), 0));
  }

  zend_result destroy(zend_string* id) {
    if (is_open(id)) stored_.reset();
    const String key = key_of(id);
    return result_of(larder_del(client_, key->val, key->len));
  }

  // In strict mode PHP replaces an id that does not exist, and cannot be told of a failure. That
  // must neither log the user out nor let an unknown id in, so it fails the read that follows.
  bool may_exist(zend_string* id) {
    const String key = key_of(id);
    const larder_status status = larder_exists(client_, key->val, key->len);
    check_failure_ = is_failure(status) ? larder_last_error() : "";
    return status != LARDER_MISS;
  }

 private:
  static int64_t ttl_ms_of(zend_long lifetime) {
    return std::clamp<zend_long>(lifetime, 0, kMaxLifetimeSeconds) * 1000;
  }

  String key_of(zend_string* id, std::string_view kind = kSessionKeyPrefix) const {
    return String(zend_string_concat3(kind.data(), kind.size(), prefix_.data(), prefix_.size(),
                                      id->val, id->len));
  }

  bool is_open(zend_string* id) const { return id_ && zend_string_equals(id_.get(), id); }

  zend_result lock(zend_string* id) {
    id_.reset();
    stored_.reset();
    // It comes from the browser.
    if (php_session_valid_key(id->val) == FAILURE || std::strlen(id->val) != id->len) {
      return refuse("the session's id may have only letters, digits, \"-\" and \",\"");
    }
    int64_t wait_ms = 0;
    const char* problem = read_lock_wait(wait_ms);
    if (problem == nullptr) problem = lock_.acquire(view_of(key_of(id, kLockKeyPrefix)), wait_ms);
    if (problem != nullptr) return refuse(problem);
    id_.reset(zend_string_copy(id));
    return SUCCESS;
  }

  larder_client* client_;
  std::string prefix_;
  SessionLock lock_;
  std::string check_failure_;
  String id_;      // of the session that is locked
  String stored_;  // what that held when it was last read or written
};

// PHP's own pointer is lost if a subclass of SessionHandler never calls parent::close().
thread_local SessionStore* open_store = nullptr;

PS_CLOSE_FUNC(larder) {
  close_session_store();
  *mod_data = nullptr;
  return SUCCESS;
}

PS_OPEN_FUNC(larder) {
  // session_reset() opens again without closing, and the lock must stay held.
  if (open_store == nullptr) {
    // A session is no cache entry that can be done without, so its calls wait out a restart.
    const Opened opened = connect({.fail_fast = false});
    if (opened.connection == nullptr) return refuse(opened.problem);
    open_store = new SessionStore(*opened.connection);
  }
  *mod_data = open_store;
  return SUCCESS;
}

// A subclass can also make these calls in any order.
PS_READ_FUNC(larder) {
  return open_store != nullptr ? open_store->read(key, maxlifetime, *val) : FAILURE;
}

PS_WRITE_FUNC(larder) {
  return open_store != nullptr ? open_store->write(key, val, maxlifetime) : FAILURE;
}

PS_UPDATE_TIMESTAMP_FUNC(larder) {
  return open_store != nullptr ? open_store->renew(key, maxlifetime) : FAILURE;
}

PS_DESTROY_FUNC(larder) { return open_store != nullptr ? open_store->destroy(key) : FAILURE; }

PS_VALIDATE_SID_FUNC(larder) {
  return open_store != nullptr && open_store->may_exist(key) ? SUCCESS : FAILURE;
}

// The daemon expires them.
PS_GC_FUNC(larder) { return *nrdels = 0; }

PS_CREATE_SID_FUNC(larder) { return php_session_create_id(mod_data); }

const ps_module kHandler = {PS_MOD_UPDATE_TIMESTAMP(larder)};

}  // namespace

void register_session_handler() { php_session_register_module(&kHandler); }

void close_session_store() { delete std::exchange(open_store, nullptr); }

}  // namespace larder_php
