#include "warnings.hpp"

#include <utility>

#include "messages.hpp"

namespace larder_php {

void Warnings::on_failure(larder_status status, const char* message) {
  const Clock::time_point now = Clock::now();
  if (now - std::exchange(last_failure_, now) > kQuietEndsOutage) warned_ = 0;
  if ((std::exchange(warned_, warned_ | bit_of(status)) & bit_of(status)) != 0) return;
  if (batches_ == 0) return warn(message);
  if (deferred_ == nullptr) deferred_ = zend_new_array(0);
  zval copy;
  ZVAL_STRING(&copy, message);
  zend_hash_next_index_insert(deferred_, &copy);
}

void Warnings::raise_deferred() {
  HashTable* messages = std::exchange(deferred_, nullptr);
  for_each_value(messages, [](zval* message) { warn(view_of(Z_STR_P(message))); });
  zend_array_destroy(messages);
}

}  // namespace larder_php
