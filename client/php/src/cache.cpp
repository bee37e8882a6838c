#include "cache.hpp"

#include "codec.hpp"
#include "computation.hpp"

namespace larder_php::cache {
namespace {

// Longer than any cache will last, and far from an overflow.
constexpr zend_long kForeverSeconds = zend_long{1} << 40;
constexpr int64_t kPastDeadline = 1;

int64_t ttl_ms_of(zend_long ttl) {
  return ttl <= 0 || ttl >= kForeverSeconds ? LARDER_NO_TTL : ttl * 1000;
}

// It also marks the key as outdated.
void report_failed_replacement(Connection& connection, std::string_view key, larder_status status) {
  const String message = string_of(larder_last_error());
  const bool can_be_deleted =
      status != LARDER_PERMISSION_DENIED && key.size() <= LARDER_MAX_KEY_SIZE;
  const bool is_forgotten = can_be_deleted && !connection.outdated().add(connection.client(), key);
  // The write may have failed only because the cache is full, and then a delete works at once.
  if (!connection.outdated().empty()) connection.outdated().try_to_delete(connection.client());
  worker().warnings.on_failure(status, message->val);
  if (is_forgotten) {
    worker().warnings.on_failure(LARDER_QUEUE_FULL,
                                 "too many writes have failed to remember their keys, which keep "
                                 "their old values; clear the cache once larderd is back");
  }
}

// One key, for the length of one call.
class Entry {
 public:
  explicit Entry(zend_string* name)
      : connection_(connection()), key_(view_of(worker().prefix), view_of(name)) {}

  bool is_reachable() const { return connection_ != nullptr; }
  // Whether what the key holds may be believed.
  bool is_usable() const {
    return is_reachable() &&
           (connection_->outdated().empty() || !connection_->outdated().contains(key_.bytes()));
  }
  larder_client* client() const { return connection_->client(); }
  const Key& key() const { return key_; }

  // As report(), and a write that the daemon has answered ends an outage.
  bool report_write(larder_status status) const {
    if (!is_failure(status)) {
      worker().warnings.on_write();
      connection_->outdated().on_answered_write();
    } else if (status == LARDER_OUTCOME_UNKNOWN) {
      connection_->outdated().note_write_in_doubt(key_.bytes());
    }
    return report(status);
  }

  // For a write after which the program believes the old value to be gone. Gives whether it is OK.
  bool report_replacement(larder_status status) const {
    if (!is_failure(status)) {
      connection_->outdated().remove(key_.bytes());
      return report_write(status);
    }
    report_failed_replacement(*connection_, key_.bytes(), status);
    return false;
  }

 private:
  Connection* connection_;
  Key key_;
};

larder_status put(const Entry& entry, const String& bytes, zend_long ttl, unsigned flags) {
  return write(entry.client(), entry.key().bytes(), view_of(bytes),
               ttl < 0 ? kPastDeadline : ttl_ms_of(ttl), ttl < 0 ? flags | LARDER_DEADLINE : flags);
}

// Encoding runs the program's code, which APCu does not do when it is turned off.
String encode_if_enabled(zval* value) { return connection() != nullptr ? encode(value) : nullptr; }

larder_status swap(const Entry& entry, zend_long expected, zend_long wanted) {
  const String before(zend_long_to_str(expected));
  const String after(zend_long_to_str(wanted));
  return write(entry.client(), entry.key().bytes(), view_of(after), LARDER_NO_TTL,
               LARDER_IF_EQUAL | LARDER_KEEP_TTL, view_of(before));
}

// Adds with wrap-around, as APCu does, when the daemon has refused a sum that overflows. Returns
// CONDITION_FAILED if another write came first.
larder_status wrap_around(const Entry& entry, zend_long step, int64_t& sum) {
  const Read read(entry.client(), entry.key().bytes());
  if (read.status() == LARDER_MISS) return LARDER_CONDITION_FAILED;
  if (read.status() != LARDER_OK) return read.status();
  const std::optional<int64_t> count = integer_in(read.bytes());
  if (!count) return LARDER_MISS;
  __builtin_add_overflow(*count, step, &sum);
  return swap(entry, *count, sum);
}

[[gnu::noinline]] Connection* open_connection() {
  if (!is_apcu_enabled()) return nullptr;
  const Opened opened = connect({.fail_fast = true});
  worker().cache = opened.connection;
  if (opened.connection == nullptr) {
    worker().warnings.on_failure(LARDER_INVALID_ARGUMENT, opened.problem);
  }
  return opened.connection;
}

}  // namespace

Connection* connection() {
  Connection* current = worker().cache != nullptr ? worker().cache : open_connection();
  if (current != nullptr && !current->outdated().empty()) [[unlikely]] {
    current->outdated().try_to_delete(current->client());
  }
  return current;
}

bool report(larder_status status) {
  // To APCu's callers, a collection is no more than a key without a value.
  if (is_failure(status) && status != LARDER_WRONG_TYPE) [[unlikely]] {
    worker().warnings.on_failure(status, larder_last_error());
  }
  return status == LARDER_OK;
}

bool fetch(zend_string* name, zval* value) {
  ZVAL_UNDEF(value);
  const Entry entry(name);
  if (!entry.is_usable()) return false;
  Read read(entry.client(), entry.key().bytes());
  return report(read.status()) && decode(read, value);
}

bool exists(zend_string* name) {
  const Entry entry(name);
  return entry.is_usable() &&
         report(larder_exists(entry.client(), entry.key().data(), entry.key().size()));
}

std::optional<Facts> describe(zend_string* name) {
  const Entry entry(name);
  if (!entry.is_usable()) return std::nullopt;
  larder_read peek{entry.key().data(), entry.key().size(), nullptr, 0, 0, 0, LARDER_OK};
  if (const larder_status status = larder_try_read(entry.client(), &peek);
      status != LARDER_UNAVAILABLE) {
    return report(status) ? std::optional(Facts{peek.len, peek.deadline_ms}) : std::nullopt;
  }
  const Read read(entry.client(), entry.key().bytes());
  if (!report(read.status())) return std::nullopt;
  return Facts{read.bytes().size(), read.deadline_ms()};
}

bool store(zend_string* name, zval* value, zend_long ttl) {
  const String bytes = encode_if_enabled(value);
  if (!bytes) return false;
  const Entry entry(name);
  return entry.is_reachable() && entry.report_replacement(put(entry, bytes, ttl, 0));
}

bool add(zend_string* name, zval* value, zend_long ttl) {
  const String bytes = encode_if_enabled(value);
  if (!bytes) return false;
  const Entry entry(name);
  return entry.is_usable() && entry.report_write(put(entry, bytes, ttl, LARDER_IF_ABSENT));
}

Removal remove(zend_string* name) {
  const Entry entry(name);
  if (!entry.is_reachable()) return Removal::kFailed;
  const larder_status status = larder_del(entry.client(), entry.key().data(), entry.key().size());
  if (entry.report_replacement(status)) return Removal::kRemoved;
  return is_failure(status) ? Removal::kFailed : Removal::kAbsent;
}

std::optional<zend_long> increment(zend_string* name, zend_long step, zend_long ttl) {
  // A try is repeated only if another write changed the counter during a wrap-around.
  constexpr int kMaxTries = 100;
  const Entry entry(name);
  if (!entry.is_usable()) return std::nullopt;
  int64_t sum = 0;
  larder_status status = LARDER_CONDITION_FAILED;
  for (int tries = 0; status == LARDER_CONDITION_FAILED && tries < kMaxTries; ++tries) {
    status = larder_incr_with(entry.client(), entry.key().data(), entry.key().size(), step,
                              ttl_ms_of(ttl), ttl < 0 ? LARDER_IF_PRESENT : 0, &sum, nullptr);
    if (status == LARDER_NOT_INTEGER) status = wrap_around(entry, step, sum);
  }
  return entry.report_write(status) ? std::optional(sum) : std::nullopt;
}

bool compare_and_swap(zend_string* name, zend_long expected, zend_long wanted) {
  const Entry entry(name);
  return entry.is_usable() && entry.report_write(swap(entry, expected, wanted));
}

void fetch_or_compute(zend_string* name, zend_fcall_info& function, zend_fcall_info_cache& resolved,
                      zend_long ttl, zval* value) {
  if (fetch(name, value) || EG(exception) != nullptr) return;
  const auto call = [&] { return call_with_name(function, resolved, name, value); };
  const Entry entry(name);
  if (!entry.is_usable() || ttl < 0) {
    call();
    return;
  }
  Computation computation([&] { return call() ? encode(value) : nullptr; });
  const larder_status status = computation.run(entry.client(), entry.key().bytes(), ttl_ms_of(ttl));
  if (computation.has_computed()) {
    if (status == LARDER_OK) entry.report_write(computation.stored());
  } else if (!report(status)) {
    call();
  } else if (!decode(view_of(computation.value()), value) && call()) {
    // A value that cannot be decoded is a miss here but stays a hit to the daemon, so replace it.
    store(name, value, ttl);
  }
}

}  // namespace larder_php::cache
