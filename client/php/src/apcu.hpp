// The extension named "apcu", which this one registers beside itself.
#pragma once

#include "cache.hpp"

namespace larder_php {

// The bits of APCUIterator's format.
enum Field : uint32_t {
  kTypeField = 1 << 0,
  kKeyField = 1 << 1,
  kValueField = 1 << 2,
  kHitsField = 1 << 3,
  kModifiedField = 1 << 4,
  kCreatedField = 1 << 5,
  kDeletedField = 1 << 6,
  kAccessedField = 1 << 7,
  kReferencesField = 1 << 8,
  kSizeField = 1 << 9,
  kTtlField = 1 << 10,
  kAllFields = UINT32_MAX,
};

// apcu_functions.cpp
extern const zend_function_entry kApcuFunctions[];

// apcu_info.cpp
ZEND_FUNCTION(apcu_cache_info);
ZEND_FUNCTION(apcu_key_info);
ZEND_FUNCTION(apcu_sma_info);
// Adds those from kHitsField to kSizeField that `format` has.
void add_statistics(zval* array, uint32_t format, const cache::Facts& facts);
// The seconds left, or 0 for never. Larder keeps no creation time and reports the present time
// instead, so that creation time plus TTL is still the deadline.
zend_long ttl_of(const cache::Facts& facts);

// apcu_iterator.cpp
void register_apcu_iterator(int module_number);
// Throws if the object is no APCUIterator.
bool delete_iterated(zend_object* object);

}  // namespace larder_php
