// Collecting results. next() moves to a completion, and the others give the parts that are wanted.
#pragma once

#include "call.hpp"

namespace larder_node {

inline napi_value spin(const Call& call) {
  return ask(napi_get_boolean, call.env, larder_session_spin(call.session()) != 0);
}

inline napi_value next(const Call& call) {
  const larder_completion* completion = call.connection().next();
  if (completion == nullptr) return nullptr;
  return make_integer(call.env, static_cast<int64_t>(completion->tag));
}

inline napi_value completed_status(const Call& call) {
  const larder_completion& completion = call.connection().completion();
  if (is_failure(completion.status)) throw Failure{completion.status, completion.message};
  return call.give_status(completion.status);
}

inline napi_value completed_integer(const Call& call) {
  return make_integer(call.env, call.connection().completion().integer);
}

inline napi_value completed_value(const Call& call) {
  const larder_bytes value = call.connection().completion().value;
  return make_buffer(call.env, value.data, value.len);
}

inline napi_value make_element(const Call& call, const larder_reply* reply) {
  size_t size = 0;
  const char* bytes = larder_reply_bytes(reply, &size);
  switch (larder_reply_type_of(reply)) {
    case LARDER_REPLY_INTEGER: return make_integer(call.env, larder_reply_integer(reply));
    case LARDER_REPLY_STRING: return make_buffer(call.env, bytes, size);
    case LARDER_REPLY_STATUS: return make_string(call.env, {bytes, size});
    case LARDER_REPLY_ERROR: return call.make_error(LARDER_COMMAND_FAILED, {bytes, size});
    case LARDER_REPLY_ARRAY: return ask(napi_create_array, call.env);
    case LARDER_REPLY_NULL: break;
  }
  return ask(napi_get_null, call.env);
}

// Arrays may nest thousands deep, so this does not recurse.
inline napi_value completed_reply(const Call& call) {
  const larder_reply* whole = call.connection().completion().reply;
  const napi_value result = make_element(call, whole);
  std::vector<std::pair<const larder_reply*, napi_value>> unfilled{{whole, result}};
  while (!unfilled.empty()) {
    const auto [reply, array] = unfilled.back();
    unfilled.pop_back();
    for (uint32_t i = 0; i < larder_reply_count(reply); ++i) {
      const larder_reply* element = larder_reply_element(reply, i);
      const napi_value value = make_element(call, element);
      check(napi_set_element(call.env, array, i, value));
      if (larder_reply_count(element) != 0) unfilled.emplace_back(element, value);
    }
  }
  return result;
}

}  // namespace larder_node
