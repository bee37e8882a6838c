// One call from lib/ into the addon. lib/native.d.ts says what each takes and gives.
#pragma once

#include <span>

#include "connection.hpp"

namespace larder_node {

// What each loading of the addon has for itself.
struct Instance {
  napi_ref make_error = nullptr;
  std::span<char> pool;  // lib/pool.js keeps it alive
};

class Call {
 public:
  Call(napi_env own_env, Instance& own_instance, const napi_value* arguments)
      : env(own_env), instance(own_instance), arguments_(arguments) {}

  napi_value operator[](size_t index) const { return arguments_[index]; }
  Bytes bytes(size_t index, const char* what) const { return {env, arguments_[index], what}; }
  Bytes key(size_t index) const { return bytes(index, "a key"); }
  int64_t time(size_t index) const { return time_of(env, arguments_[index]); }
  bool flag(size_t index) const { return ask<bool>(napi_get_value_bool, env, arguments_[index]); }
  uint32_t number(size_t index) const {
    return ask<uint32_t>(napi_get_value_uint32, env, arguments_[index]);
  }
  // A bigint gives its lowest 64 bits.
  int64_t integer(size_t index) const {
    int64_t integer = 0;
    bool is_lossless = false;
    if (napi_get_value_int64(env, arguments_[index], &integer) != napi_ok) {
      check(napi_get_value_bigint_int64(env, arguments_[index], &integer, &is_lossless));
    }
    return integer;
  }

  // The first argument is the connection. For a request, the second is its tag.
  Connection& connection() const { return Connection::of(env, arguments_[0]); }
  larder_session* session() const { return connection().session(); }
  uint64_t tag() const { return integer(1); }
  larder_client* requester() const { return larder_session_client(session(), tag()); }

  napi_value give(int32_t number) const { return ask(napi_create_int32, env, number); }
  // A status is negated, so that it cannot be taken for a length or a time.
  napi_value give_status(larder_status status) const { return give(-check(status)); }

  napi_value make_error(larder_status status, std::string_view message) const {
    const std::array arguments{give(-status), make_string(env, message)};
    const napi_value function = ask(napi_get_reference_value, env, instance.make_error);
    return ask(napi_call_function, env, function, function, arguments.size(), arguments.data());
  }

  const napi_env env;
  Instance& instance;

 private:
  const napi_value* arguments_;
};

inline void throw_in_javascript(const Call& call, larder_status status, std::string_view message) {
  try {
    napi_throw(call.env, call.make_error(status, message));
  } catch (...) {
    // An exception is pending already, or the thread is being terminated.
  }
}

// What JavaScript calls. A null result is `undefined`.
template <napi_value (*kFunction)(const Call&), size_t kCount>
napi_value enter(napi_env env, napi_callback_info info) {
  std::array<napi_value, kCount> arguments;
  size_t count = kCount;
  void* instance = nullptr;
  if (napi_get_cb_info(env, info, &count, arguments.data(), nullptr, &instance) != napi_ok) {
    return nullptr;
  }
  const Call call(env, *static_cast<Instance*>(instance), arguments.data());
  try {
    return kFunction(call);
  } catch (const Failure& failure) {
    throw_in_javascript(call, failure.status, failure.message);
  } catch (const std::bad_alloc&) {
    throw_in_javascript(call, LARDER_OUT_OF_MEMORY, "this process has no memory for the call");
  }
  return nullptr;
}

}  // namespace larder_node
