// What the APCu functions do to one key: APCu's meanings, under larder.prefix. A failure is false
// or empty, and may raise a warning. TTLs are APCu's: seconds, 0 for never, negative for expired.
#pragma once

#include <optional>

#include "settings.hpp"

namespace larder_php::cache {

// Null if APCu is turned off, or after a warning about a setting.
Connection* connection();
// Passes a failure on to the warnings. Gives whether the status is OK.
bool report(larder_status status);

// `value` is undefined unless this is true.
bool fetch(zend_string* name, zval* value);
bool exists(zend_string* name);

struct Facts {
  size_t size;
  int64_t deadline_ms;
};
// It is no access for eviction, unless a near cache has to fetch the key.
std::optional<Facts> describe(zend_string* name);

bool store(zend_string* name, zval* value, zend_long ttl);
bool add(zend_string* name, zval* value, zend_long ttl);
enum class Removal { kRemoved, kAbsent, kFailed };
Removal remove(zend_string* name);
// It wraps around at 64 bits.
std::optional<zend_long> increment(zend_string* name, zend_long step, zend_long ttl);
bool compare_and_swap(zend_string* name, zend_long expected, zend_long wanted);
// `value` is undefined if there is an exception.
void fetch_or_compute(zend_string* name, zend_fcall_info& function, zend_fcall_info_cache& resolved,
                      zend_long ttl, zval* value);

}  // namespace larder_php::cache
