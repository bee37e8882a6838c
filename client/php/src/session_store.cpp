#include "session_store.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "bytes.hpp"
#include "messages.hpp"
#include "settings.hpp"

namespace larder_php {
namespace {

// It starts with kSessionKeyPrefix, so that apcu_clear_cache() does not free the locks.
constexpr std::string_view kLockKeyPrefix = "php-session:(lock)";
static_assert(kLockKeyPrefix.starts_with(kSessionKeyPrefix));
constexpr zend_long kMaxLifetimeSeconds = zend_long{1} << 40;

zend_result refuse(std::string_view problem) {
  warn(problem);
  return FAILURE;
}

zend_result result_of(larder_status status) {
  return is_failure(status) ? refuse(larder_last_error()) : SUCCESS;
}

int64_t lifetime_ms(zend_long lifetime) {
  return std::clamp<zend_long>(lifetime, 0, kMaxLifetimeSeconds) * 1000;
}

}  // namespace

SessionStore::SessionStore(Connection& connection, std::string_view prefix)
    : client_(connection.client()), prefix_(prefix), lock_(connection) {
  // End the prefix with a colon. No session id has one, so no id can then spell out the rest
  // of another pool's prefix.
  if (!prefix_.empty() && !prefix_.ends_with(':')) prefix_ += ':';
}

// PHP replaces an id that does not exist, and this check has no way to report a failure. A
// failure must neither log the user out nor let an unknown id in, so it is kept, and fails
// the read that follows.
bool SessionStore::may_exist(zend_string* id) {
  const String key = key_of(id);
  const larder_status status = larder_exists(client_, key->val, key->len);
  found_id_.reset(status == LARDER_OK ? zend_string_copy(id) : nullptr);
  check_failure_ = is_failure(status) ? string_of(larder_last_error()) : nullptr;
  return status != LARDER_MISS;
}

zend_result SessionStore::read(zend_string* id, zend_long lifetime, zend_string*& data) {
  const String found_id = std::move(found_id_);
  if (const String failure = std::move(check_failure_)) return refuse(view_of(failure));
  if (lifetime <= 0) return refuse("session.gc_maxlifetime must be above zero");
  if (!is_locked(id) && lock(id) == FAILURE) return FAILURE;
  const String key = key_of(id);
  // Renewed first, so that it cannot expire under the request.
  larder_status status = larder_expire(client_, key->val, key->len, lifetime_ms(lifetime), 0);
  // Create a new session at once, or strict mode would reject its id at the browser's next
  // request. But a session that existed before the wait for its lock has been destroyed
  // meanwhile, and stays so.
  if (status == LARDER_MISS && !(found_id && zend_string_equals(found_id.get(), id))) {
    status = larder_php::write(client_, view_of(key), "", lifetime_ms(lifetime), LARDER_IF_ABSENT);
  }
  if (is_failure(status)) return result_of(status);
  Read found(client_, view_of(key));
  if (is_failure(found.status())) return result_of(found.status());
  stored_ = found.status() == LARDER_OK ? found.take() : string_of("");
  data = zend_string_copy(stored_.get());
  return SUCCESS;
}

// The lock can be lost, and does not reach other hosts. So the write has a condition too.
zend_result SessionStore::write(zend_string* id, zend_string* data, zend_long lifetime) {
  const bool was_read = is_locked(id) && stored_;
  if (was_read && zend_string_equals(stored_.get(), data)) return renew(id, lifetime);
  if (was_read && process_ != getpid()) {
    return refuse("a forked child does not save its parent's session; close the session first");
  }
  const larder_status status =
      larder_php::write(client_, view_of(key_of(id)), view_of(data), lifetime_ms(lifetime),
                        was_read ? LARDER_IF_EQUAL : 0, was_read ? view_of(stored_) : "");
  if (status == LARDER_CONDITION_FAILED) {
    return refuse(
        "the session was changed, deleted or evicted during this request, so the "
        "request's changes to it are not saved");
  }
  if (status == LARDER_OK && was_read) stored_.reset(zend_string_copy(data));
  return result_of(status);
}

zend_result SessionStore::renew(zend_string* id, zend_long lifetime) const {
  const String key = key_of(id);
  return result_of(larder_expire(client_, key->val, key->len, lifetime_ms(lifetime), 0));
}

zend_result SessionStore::destroy(zend_string* id) {
  if (is_locked(id)) stored_.reset();
  const String key = key_of(id);
  return result_of(larder_del(client_, key->val, key->len));
}

void SessionStore::unlock() {
  lock_.release();
  id_.reset();
  stored_.reset();
}

String SessionStore::key_of(zend_string* id, std::string_view kind) const {
  return String(zend_string_concat3(kind.data(), kind.size(), prefix_.data(), prefix_.size(),
                                    id->val, id->len));
}

zend_result SessionStore::lock(zend_string* id) {
  unlock();
  // It comes from the browser.
  if (php_session_valid_key(id->val) == FAILURE || std::strlen(id->val) != id->len) {
    return refuse("the session's id may have only letters, digits, \"-\" and \",\"");
  }
  int64_t wait_ms = 0;
  if (const char* problem = read_lock_wait(wait_ms)) return refuse(problem);
  if (const String problem = lock_.acquire(view_of(key_of(id, kLockKeyPrefix)), wait_ms)) {
    return refuse(view_of(problem));
  }
  id_.reset(zend_string_copy(id));
  process_ = getpid();
  return SUCCESS;
}

}  // namespace larder_php
