// Starting the requests that are not reads. Each gives a status, which is mostly PENDING.
#pragma once

#include "call.hpp"

namespace larder_node {

inline napi_value set(const Call& call) {
  const Bytes key = call.key(2);
  const Bytes value = call.bytes(3, "a value");
  const Bytes expected = call.bytes(6, "ifEqual");
  const larder_write write{key.data(), key.size(), value.data(), value.size(), call.time(4)};
  return call.give_status(
      larder_set_with(call.requester(), &write, call.number(5), expected.data(), expected.size()));
}

inline napi_value set_many(const Call& call) {
  const BytesList keys(call.env, call[2], "a key");
  const BytesList values(call.env, call[3], "a value");
  std::vector<larder_write> writes(std::min(keys.size(), values.size()));
  const int64_t time = call.time(4);
  for (size_t i = 0; i < writes.size(); ++i) {
    const larder_bytes key = keys.data()[i], value = values.data()[i];
    writes[i] = {key.data, key.len, value.data, value.len, time};
  }
  return call.give_status(
      larder_set_many(call.requester(), writes.data(), writes.size(), call.number(5)));
}

inline napi_value remove(const Call& call) {
  const Bytes key = call.key(2);
  const Bytes expected = call.bytes(4, "ifEqual");
  return call.give_status(larder_del_with(call.requester(), key.data(), key.size(), call.number(3),
                                          expected.data(), expected.size()));
}

inline napi_value remove_matching(const Call& call) {
  const Bytes pattern = call.bytes(2, "a pattern");
  return call.give_status(
      larder_del_matching(call.requester(), pattern.data(), pattern.size(), nullptr, 0, nullptr));
}

inline napi_value increment(const Call& call) {
  const Bytes key = call.key(2);
  return call.give_status(larder_incr_with(call.requester(), key.data(), key.size(),
                                           call.integer(3), call.time(4), call.number(5), nullptr,
                                           nullptr));
}

inline napi_value expire(const Call& call) {
  const Bytes key = call.key(2);
  return call.give_status(
      larder_expire(call.requester(), key.data(), key.size(), call.time(3), call.number(4)));
}

inline napi_value persist(const Call& call) {
  const Bytes key = call.key(2);
  return call.give_status(larder_persist(call.requester(), key.data(), key.size(), call.number(3)));
}

inline napi_value clear(const Call& call) {
  return call.give_status(larder_clear(call.requester(), call.number(2)));
}

inline napi_value sync(const Call& call) { return call.give_status(larder_sync(call.requester())); }

inline napi_value ping(const Call& call) { return call.give_status(larder_ping(call.requester())); }

inline napi_value upstream_mode(const Call& call) {
  return call.give_status(larder_upstream_mode(call.requester(), nullptr));
}

inline napi_value info(const Call& call) {
  const std::string section(call.bytes(2, "a section").view());
  return call.give_status(larder_info(call.requester(), section.c_str(), nullptr, nullptr));
}

inline napi_value scan(const Call& call) {
  uint64_t cursor = call.integer(2);
  const Bytes pattern = call.bytes(3, "a pattern");
  return call.give_status(larder_scan(call.requester(), &cursor, pattern.data(), pattern.size(),
                                      call.number(4), nullptr, nullptr));
}

inline napi_value command(const Call& call) {
  const BytesList words(call.env, call[2], "a word that is not a number");
  return call.give_status(larder_command(call.requester(), words.data(), words.size(), nullptr));
}

inline napi_value eval(const Call& call) {
  const Bytes script = call.bytes(2, "a script");
  const BytesList keys(call.env, call[3], "a key");
  const BytesList args(call.env, call[4], "an argument that is not a number");
  return call.give_status(larder_eval(call.requester(), script.data(), script.size(), keys.data(),
                                      keys.size(), args.data(), args.size(), nullptr));
}

inline napi_value fulfil(const Call& call) {
  const Bytes value = call.bytes(3, "a computed value");
  return call.give_status(larder_session_fulfil(call.session(), call.tag(), call.integer(2),
                                                value.data(), value.size(), call.time(4)));
}

inline napi_value last_lease(const Call& call) {
  return make_integer(call.env, static_cast<int64_t>(call.connection().last_lease));
}

inline napi_value release(const Call& call) {
  larder_session_release(call.session(), call.integer(1));
  return nullptr;
}

}  // namespace larder_node
