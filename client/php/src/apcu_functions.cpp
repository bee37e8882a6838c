// The arguments and results of the apcu_* functions, down to APCu's own words for a wrong one.
#include "apcu.hpp"
#include "key_walk.hpp"

namespace larder_php {
namespace {

using Put = bool (*)(zend_string* name, zval* value, zend_long ttl);

// As in APCu, a value that throws does not stop the scalars after it from being stored.
void put_each(HashTable* values, zend_long ttl, Put put, zval* failures) {
  array_init(failures);
  zend_ulong index = 0;
  zend_string* text = nullptr;
  zval* value = nullptr;
  ZEND_HASH_FOREACH_KEY_VAL(values, index, text, value) {
    const String name(text != nullptr ? zend_string_copy(text)
                                      : zend_long_to_str(static_cast<zend_long>(index)));
    if (!put(name.get(), value, ttl)) add_assoc_long_ex(failures, name->val, name->len, -1);
  }
  ZEND_HASH_FOREACH_END();
}

void put_with(INTERNAL_FUNCTION_PARAMETERS, Put put) {
  zval* key = nullptr;
  zval* value = nullptr;
  zend_long ttl = 0;
  ZEND_PARSE_PARAMETERS_START(1, 3)
  Z_PARAM_ZVAL(key)
  Z_PARAM_OPTIONAL
  Z_PARAM_ZVAL(value)
  Z_PARAM_LONG(ttl)
  ZEND_PARSE_PARAMETERS_END();
  if (Z_TYPE_P(key) == IS_ARRAY) {
    return worker().warnings.defer_during([&] { put_each(Z_ARR_P(key), ttl, put, return_value); });
  }
  if (Z_TYPE_P(key) == IS_STRING) RETURN_BOOL(value != nullptr && put(Z_STR_P(key), value, ttl));
  php_error_docref(
      nullptr, E_WARNING,
      "apc_store expects key parameter to be a string or an array of key/value pairs.");
  RETURN_FALSE;
}

// For a key that is no array. Null if there is an exception.
String name_of(zval* key) { return String(zval_try_get_string(key)); }

// Gives an array of what look(name, found) finds, by name.
template <class Look>
void look_up_each(HashTable* names, const char* function, zval* hits, Look look) {
  array_init(hits);
  for_each_value(names, [&](zval* element) {
    if (Z_TYPE_P(element) != IS_STRING) {
      php_error_docref(nullptr, E_WARNING, "%s() expects a string or array of strings.", function);
      return;
    }
    // The element may be a reference, which the program's code can change meanwhile.
    const String name = name_of(element);
    zval found;
    if (look(name.get(), &found)) zend_symtable_update(Z_ARR_P(hits), name.get(), &found);
  });
}

bool delete_named(zval* key) {
  if (Z_TYPE_P(key) == IS_STRING) {
    return cache::remove(name_of(key).get()) == cache::Removal::kRemoved;
  }
  php_error_docref(nullptr, E_WARNING,
                   "apc_delete() expects a string, array of strings, or APCIterator instance");
  return false;
}

void delete_all_named(HashTable* keys, zval* failures) {
  array_init(failures);
  for_each_value(keys, [&](zval* key) {
    if (delete_named(key)) return;
    Z_TRY_ADDREF_P(key);
    add_next_index_zval(failures, key);
  });
}

void count_with(INTERNAL_FUNCTION_PARAMETERS, bool counts_down) {
  zend_string* name = nullptr;
  zend_long step = 1;
  zval* success = nullptr;
  zend_long ttl = 0;
  if (zend_parse_parameters(ZEND_NUM_ARGS(), "S|lzl", &name, &step, &success, &ttl) == FAILURE) {
    RETURN_THROWS();
  }
  if (counts_down) step = static_cast<zend_long>(-static_cast<zend_ulong>(step));
  const std::optional<zend_long> sum = cache::increment(name, step, ttl);
  if (success != nullptr) ZEND_TRY_ASSIGN_REF_BOOL(success, sum.has_value());
  if (sum) RETURN_LONG(*sum);
  RETURN_FALSE;
}

ZEND_FUNCTION(apcu_store) { put_with(INTERNAL_FUNCTION_PARAM_PASSTHRU, cache::store); }
ZEND_FUNCTION(apcu_add) { put_with(INTERNAL_FUNCTION_PARAM_PASSTHRU, cache::add); }
ZEND_FUNCTION(apcu_inc) { count_with(INTERNAL_FUNCTION_PARAM_PASSTHRU, /*counts_down=*/false); }
ZEND_FUNCTION(apcu_dec) { count_with(INTERNAL_FUNCTION_PARAM_PASSTHRU, /*counts_down=*/true); }

ZEND_FUNCTION(apcu_fetch) {
  zval* key = nullptr;
  zval* success = nullptr;
  ZEND_PARSE_PARAMETERS_START(1, 2)
  Z_PARAM_ZVAL(key)
  Z_PARAM_OPTIONAL
  Z_PARAM_ZVAL(success)
  ZEND_PARSE_PARAMETERS_END();
  bool is_hit = true;
  if (Z_TYPE_P(key) == IS_ARRAY) {
    look_up_each(Z_ARR_P(key), "apc_fetch", return_value, cache::fetch);
  } else {
    const String name = name_of(key);
    is_hit = name && cache::fetch(name.get(), return_value);
    if (!is_hit) RETVAL_FALSE;
  }
  if (success != nullptr) ZEND_TRY_ASSIGN_REF_BOOL(success, is_hit);
}

ZEND_FUNCTION(apcu_exists) {
  zval* key = nullptr;
  ZEND_PARSE_PARAMETERS_START(1, 1)
  Z_PARAM_ZVAL(key)
  ZEND_PARSE_PARAMETERS_END();
  if (Z_TYPE_P(key) != IS_ARRAY) {
    const String name = name_of(key);
    RETURN_BOOL(name && cache::exists(name.get()));
  }
  look_up_each(Z_ARR_P(key), "apc_exists", return_value, [](zend_string* name, zval* found) {
    ZVAL_TRUE(found);
    return cache::exists(name);
  });
}

ZEND_FUNCTION(apcu_delete) {
  zval* key = nullptr;
  if (zend_parse_parameters(ZEND_NUM_ARGS(), "z", &key) == FAILURE) RETURN_THROWS();
  if (Z_TYPE_P(key) == IS_OBJECT) RETURN_BOOL(delete_iterated(Z_OBJ_P(key)));
  if (Z_TYPE_P(key) != IS_ARRAY) RETURN_BOOL(delete_named(key));
  worker().warnings.defer_during([&] { delete_all_named(Z_ARR_P(key), return_value); });
}

ZEND_FUNCTION(apcu_cas) {
  zend_string* name = nullptr;
  zend_long expected = 0;
  zend_long wanted = 0;
  if (zend_parse_parameters(ZEND_NUM_ARGS(), "Sll", &name, &expected, &wanted) == FAILURE) {
    RETURN_THROWS();
  }
  RETURN_BOOL(cache::compare_and_swap(name, expected, wanted));
}

ZEND_FUNCTION(apcu_entry) {
  zend_string* name = nullptr;
  zend_fcall_info function;
  zend_fcall_info_cache resolved;
  zend_long ttl = 0;
  if (zend_parse_parameters(ZEND_NUM_ARGS(), "Sf|l", &name, &function, &resolved, &ttl) ==
      FAILURE) {
    RETURN_THROWS();
  }
  if (worker().cache == nullptr && !is_apcu_enabled()) RETURN_NULL();
  cache::fetch_or_compute(name, function, resolved, ttl, return_value);
}

ZEND_FUNCTION(apcu_clear_cache) {
  ZEND_PARSE_PARAMETERS_NONE();
  RETURN_BOOL(!is_apcu_enabled() || delete_all());
}

ZEND_FUNCTION(apcu_enabled) {
  ZEND_PARSE_PARAMETERS_NONE();
  RETURN_BOOL(is_apcu_enabled());
}

// clang-format off
ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kGivesBool, 0, 0, _IS_BOOL, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_MASK_EX(kInfo, 0, 0, MAY_BE_ARRAY | MAY_BE_FALSE)
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, limited, _IS_BOOL, 0, "false")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kKeyInfo, 0, 1, IS_ARRAY, 1)
  ZEND_ARG_TYPE_INFO(0, key, IS_STRING, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_MASK_EX(kStore, 0, 1, MAY_BE_ARRAY | MAY_BE_BOOL)
  ZEND_ARG_INFO(0, key)
  ZEND_ARG_TYPE_INFO(0, value, IS_MIXED, 0)
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, ttl, IS_LONG, 0, "0")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_MASK_EX(kCount, 0, 1, MAY_BE_LONG | MAY_BE_FALSE)
  ZEND_ARG_TYPE_INFO(0, key, IS_STRING, 0)
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, step, IS_LONG, 0, "1")
  ZEND_ARG_INFO_WITH_DEFAULT_VALUE(1, success, "null")
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, ttl, IS_LONG, 0, "0")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kCas, 0, 3, _IS_BOOL, 0)
  ZEND_ARG_TYPE_INFO(0, key, IS_STRING, 0)
  ZEND_ARG_TYPE_INFO(0, old, IS_LONG, 0)
  ZEND_ARG_TYPE_INFO(0, new, IS_LONG, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kFetch, 0, 1, IS_MIXED, 0)
  ZEND_ARG_INFO(0, key)
  ZEND_ARG_INFO_WITH_DEFAULT_VALUE(1, success, "null")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_MASK_EX(kKeyOrKeys, 0, 1, MAY_BE_ARRAY | MAY_BE_BOOL)
  ZEND_ARG_INFO(0, key)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(kEntry, 0, 2, IS_MIXED, 0)
  ZEND_ARG_TYPE_INFO(0, key, IS_STRING, 0)
  ZEND_ARG_TYPE_INFO(0, callback, IS_CALLABLE, 0)
  ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, ttl, IS_LONG, 0, "0")
ZEND_END_ARG_INFO()

}  // namespace

const zend_function_entry kApcuFunctions[] = {
    ZEND_FE(apcu_clear_cache, kGivesBool)
    ZEND_FE(apcu_cache_info, kInfo)
    ZEND_FE(apcu_key_info, kKeyInfo)
    ZEND_FE(apcu_sma_info, kInfo)
    ZEND_FE(apcu_enabled, kGivesBool)
    ZEND_FE(apcu_store, kStore)
    ZEND_FE(apcu_add, kStore)
    ZEND_FE(apcu_inc, kCount)
    ZEND_FE(apcu_dec, kCount)
    ZEND_FE(apcu_cas, kCas)
    ZEND_FE(apcu_fetch, kFetch)
    ZEND_FE(apcu_exists, kKeyOrKeys)
    ZEND_FE(apcu_delete, kKeyOrKeys)
    ZEND_FE(apcu_entry, kEntry)
    ZEND_FE_END};
// clang-format on

}  // namespace larder_php
