// larder_get_or_compute() for a function that runs PHP code.
#pragma once

#include "settings.hpp"

namespace larder_php {

// `compute` gives the bytes to store, or null if it has failed.
template <class Compute>
class Computation {
 public:
  explicit Computation(Compute compute) : compute_(compute) {}

  larder_status run(larder_client* client, std::string_view key, int64_t ttl_ms,
                    int64_t stale_for_ms = 0) {
    larder_computation work{key.data(), key.size(), ttl_ms,  stale_for_ms, 0,
                            on_miss,    on_value,   nullptr, this,         LARDER_MISS};
    ++worker().computations;
    const larder_status status = larder_get_or_compute(client, &work);
    --worker().computations;
    if (was_fatal_) zend_bailout();
    stored_ = work.stored;
    return status;
  }

  bool has_computed() const { return has_computed_; }
  // As in larder_computation.
  larder_status stored() const { return stored_; }
  // Once run() has been OK.
  String& value() { return value_; }

 private:
  static int on_miss(void* context, const void** bytes, size_t* size) {
    auto& self = *static_cast<Computation*>(context);
    self.has_computed_ = true;
    // A fatal error must not longjmp over the library, which would leave the lease held by a
    // worker that lives on.
    self.was_fatal_ = !survives([&] { self.value_ = self.compute_(); });
    if (!self.value_) return 1;
    *bytes = self.value_->val;
    *size = self.value_->len;
    return 0;
  }

  static void on_value(void* context, const void* bytes, size_t size) {
    auto& self = *static_cast<Computation*>(context);
    if (self.has_computed_) return;
    self.was_fatal_ = !survives([&] { self.value_ = string_of(view_of(bytes, size)); });
  }

  Compute compute_;
  String value_;
  larder_status stored_ = LARDER_MISS;
  bool has_computed_ = false;
  bool was_fatal_ = false;
};

// Calls the function with the key's name. False if it has thrown, and `result` is then undefined.
inline bool call_with_name(zend_fcall_info& function, zend_fcall_info_cache& resolved,
                           zend_string* name, zval* result) {
  zval argument;
  ZVAL_STR(&argument, name);
  function.params = &argument;
  function.param_count = 1;
  function.retval = result;
  zend_call_function(&function, &resolved);
  if (Z_ISREF_P(result)) zend_unwrap_reference(result);
  return !Z_ISUNDEF_P(result);
}

}  // namespace larder_php
