// PHP's headers, and the few conversions that every file needs.
//
// A fatal error leaves any call into PHP by longjmp, and runs no destructor. So what lives on the
// stack here owns only PHP's request memory, which PHP frees by itself.
#pragma once

#include <larder/session.h>

#include <memory>
#include <string_view>

// clang-format off
#include <php.h>
#include <SAPI.h>
#include <Zend/zend_exceptions.h>
#include <Zend/zend_interfaces.h>
#include <Zend/zend_smart_str.h>
extern "C" {
#include <ext/session/php_session.h>
#include <ext/spl/spl_exceptions.h>
#include <ext/standard/basic_functions.h>
#include <ext/standard/info.h>
#include <ext/standard/php_string.h>
#include <ext/standard/php_var.h>
}
// clang-format on

static_assert(sizeof(zend_long) == sizeof(int64_t), "Larder's counters need a 64-bit PHP");

namespace larder_php {

struct ReleaseString {
  void operator()(zend_string* string) const { zend_string_release(string); }
};
using String = std::unique_ptr<zend_string, ReleaseString>;

inline std::string_view view_of(const zend_string* string) { return {string->val, string->len}; }
inline std::string_view view_of(const String& string) { return view_of(string.get()); }
inline std::string_view view_of(const void* data, size_t size) {
  return {static_cast<const char*>(data), size};
}

inline String string_of(std::string_view bytes) {
  return String(zend_string_init_fast(bytes.data(), bytes.size()));
}

// Calls visit(value) for each element, with references followed, until there is an exception.
template <class Visit>
void for_each_value(HashTable* array, Visit visit) {
  zval* value = nullptr;
  ZEND_HASH_FOREACH_VAL(array, value) {
    ZVAL_DEREF(value);
    visit(value);
    if (EG(exception) != nullptr) return;
  }
  ZEND_HASH_FOREACH_END();
}

// False if call() has ended in a fatal error. The caller then tidies up, and calls zend_bailout().
template <class Call>
bool survives(Call call) {
  volatile bool has_returned = false;
  zend_try {
    call();
    has_returned = true;
  }
  zend_end_try();
  return has_returned;
}

// Whether the status says that something went wrong, and larder_last_error() says what.
inline bool is_failure(larder_status status) {
  return status != LARDER_OK && status != LARDER_MISS && status != LARDER_CONDITION_FAILED;
}

}  // namespace larder_php
