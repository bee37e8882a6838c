// Reads. Making a Buffer through Node-API takes several times as long as the read itself, so a
// short value goes into lib/pool.js's memory, and only its length is given.
#pragma once

#include <algorithm>
#include <chrono>

#include "call.hpp"

namespace larder_node {

// A read into the unused end of the pool, or into a Buffer of its own if it does not fit there.
class BufferRead {
 public:
  BufferRead(const Call& call, const Bytes& key, size_t pool_used) : call_(call) {
    const std::span<char> pool = call.instance.pool;
    const std::span<char> room = pool.subspan(std::min(pool_used, pool.size()));
    read = {key.data(), key.size(), room.data(), room.size(), 0, LARDER_NO_TTL, LARDER_OK};
  }

  static void* grow(void* context, size_t size) {
    auto& self = *static_cast<BufferRead*>(context);
    void* data = nullptr;
    return napi_create_buffer(self.call_.env, size, &data, &self.own_) == napi_ok ? data : nullptr;
  }

  napi_value value() const {
    if (own_ == nullptr) return call_.give(static_cast<int32_t>(read.len));
    // They differ only if a writer has changed the value between two tries.
    return read.len == read.cap ? own_ : make_buffer(call_.env, read.buf, read.len);
  }
  napi_value outcome(larder_status status) const {
    return status == LARDER_OK ? value() : call_.give_status(status);
  }

  larder_read read;

 private:
  const Call& call_;
  napi_value own_ = nullptr;
};

// For a read that may not wait, UNAVAILABLE is no failure: it means that the read
// would have to wait.
inline napi_value give_no_value(const Call& call, larder_status status) {
  return status == LARDER_UNAVAILABLE ? call.give(-status) : call.give_status(status);
}

inline napi_value get(const Call& call) {
  const Bytes key = call.key(1);
  BufferRead into(call, key, call.number(2));
  const larder_status status = larder_get_whole(call.connection().client(), &into.read,
                                                LARDER_NO_WAIT, BufferRead::grow, &into);
  return status == LARDER_OK ? into.value() : give_no_value(call, status);
}

inline napi_value get_string(const Call& call) {
  using Memory = std::unique_ptr<char[]>;
  const Bytes key = call.key(1);
  std::array<char, 8192> room;
  Memory more;
  const auto grow = [](void* context, size_t size) -> void* {
    Memory& memory = *static_cast<Memory*>(context);
    memory.reset(new (std::nothrow) char[size]);
    return memory.get();
  };
  larder_read read{key.data(), key.size(), room.data(), room.size(), 0, LARDER_NO_TTL, LARDER_OK};
  const larder_status status =
      larder_get_whole(call.connection().client(), &read, LARDER_NO_WAIT, grow, &more);
  if (status != LARDER_OK) return give_no_value(call, status);
  return make_string(call.env, {static_cast<const char*>(read.buf), read.len});
}

inline napi_value give_ttl(const Call& call, int64_t ttl_ms) {
  return ask(napi_create_double, call.env,
             ttl_ms == LARDER_NO_TTL ? HUGE_VAL : static_cast<double>(ttl_ms));
}

inline napi_value ttl(const Call& call) {
  const Bytes key = call.key(1);
  larder_read read{key.data(), key.size(), nullptr, 0, 0, LARDER_NO_TTL, LARDER_OK};
  const larder_status status = larder_try_read(call.connection().client(), &read);
  if (status != LARDER_OK) return give_no_value(call, status);
  if (read.deadline_ms == LARDER_NO_TTL) return give_ttl(call, LARDER_NO_TTL);
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  const int64_t left = read.deadline_ms - now / std::chrono::milliseconds(1);
  return give_ttl(call, std::max<int64_t>(left, 0));
}

// ---- These three start a request if the answer is not at hand. ----

inline napi_value start_get(const Call& call) {
  const Bytes key = call.key(2);
  BufferRead into(call, key, call.number(3));
  return into.outcome(larder_get_whole(call.requester(), &into.read, 0, BufferRead::grow, &into));
}

inline napi_value start_ttl(const Call& call) {
  const Bytes key = call.key(2);
  int64_t ttl_ms = 0;
  const larder_status status = larder_ttl(call.requester(), key.data(), key.size(), &ttl_ms);
  return status == LARDER_OK ? give_ttl(call, ttl_ms) : call.give_status(status);
}

inline napi_value get_or_lease(const Call& call) {
  const Bytes key = call.key(2);
  BufferRead into(call, key, call.number(3));
  const larder_lease_terms terms{call.time(4), call.time(5), call.time(6)};
  Connection& connection = call.connection();
  // Doubling bounds the tries, even if a writer keeps lengthening the value.
  for (size_t least = 0;; least = 2 * into.read.cap) {
    const larder_status status = larder_session_get_or_lease(
        connection.session(), call.tag(), &into.read, &terms, &connection.last_lease);
    if (status != LARDER_BUFFER_TOO_SMALL) return into.outcome(status);
    into.read.cap = std::max(into.read.len, least);
    into.read.buf = BufferRead::grow(&into, into.read.cap);
    if (into.read.buf == nullptr) throw std::bad_alloc();
  }
}

}  // namespace larder_node
