// Converting between JavaScript's values and the C API's, and failing.
#pragma once

#include <larder/session.h>
#include <node_api.h>

#include <array>
#include <cmath>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace larder_node {

// Thrown inside the addon, and turned into one of lib/errors.js's errors at its edge.
struct Failure {
  larder_status status;
  std::string message;
};

inline bool is_failure(larder_status status) {
  return status != LARDER_OK && status != LARDER_MISS && status != LARDER_CONDITION_FAILED &&
         status != LARDER_PENDING && status != LARDER_QUEUE_FULL;
}

inline larder_status check(larder_status status) {
  if (is_failure(status)) throw Failure{status, larder_last_error()};
  return status;
}

// Node-API also fails in a worker that is being terminated, where nobody will see the error.
inline void check(napi_status status) {
  if (status != napi_ok) [[unlikely]] {
    throw Failure{LARDER_INVALID_ARGUMENT,
                  "a call of Node-API failed with status " + std::to_string(status)};
  }
}

// Calls a function of Node-API whose last parameter receives its result.
template <class Result = napi_value, class Function, class... Arguments>
Result ask(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

// The bytes of a Uint8Array, or of a string in UTF-8. They last until JavaScript runs again.
class Bytes {
 public:
  // `what` names the argument in an error.
  Bytes(napi_env env, napi_value value, const char* what) {
    if (napi_get_value_string_utf8(env, value, short_.data(), short_.size(), &size_) == napi_ok) {
      take_string(env, value, what);
      return;
    }
    napi_typedarray_type type{};
    void* data = nullptr;
    if (napi_get_typedarray_info(env, value, &type, &size_, &data, nullptr, nullptr) != napi_ok ||
        type != napi_uint8_array) {
      throw Failure{LARDER_INVALID_ARGUMENT,
                    std::string(what) + " must be a string, a Buffer or a Uint8Array"};
    }
    if (size_ == 0) {
      refuse_if_detached(env, value, what);
    } else {
      data_ = static_cast<const char*>(data);
    }
  }
  Bytes(const Bytes&) = delete;
  Bytes& operator=(const Bytes&) = delete;

  const char* data() const { return data_; }
  size_t size() const { return size_; }
  std::string_view view() const { return {data_, size_}; }

 private:
  // It would otherwise pass for an empty key or value.
  static void refuse_if_detached(napi_env env, napi_value array, const char* what) {
    napi_value memory = nullptr;
    check(napi_get_typedarray_info(env, array, nullptr, nullptr, nullptr, &memory, nullptr));
    if (ask<bool>(napi_is_detached_arraybuffer, env, memory)) {
      throw Failure{LARDER_INVALID_ARGUMENT,
                    std::string(what) + " has lost its bytes, which were transferred to a thread " +
                        "or a stream; transfer a copy instead"};
    }
  }

  void take_string(napi_env env, napi_value value, const char* what) {
    // It may have been cut short if there was no room for a character of four bytes and a NUL.
    if (size_ + 5 > short_.size()) {
      check(napi_get_value_string_utf8(env, value, nullptr, 0, &size_));
      long_ = std::make_unique_for_overwrite<char[]>(size_ + 1);
      check(napi_get_value_string_utf8(env, value, long_.get(), size_ + 1, &size_));
      data_ = long_.get();
    }
    // Each lone surrogate has become U+FFFD, so two different keys would be the same bytes.
    if (view().find("\xEF\xBF\xBD") != std::string_view::npos && has_lone_surrogate(env, value)) {
      throw Failure{LARDER_INVALID_ARGUMENT,
                    std::string(what) + " has a lone surrogate, which UTF-8 cannot hold; pass a " +
                        "Buffer, or a well-formed string"};
    }
  }

  bool has_lone_surrogate(napi_env env, napi_value value) const {
    std::u16string units(size_ + 1, u'\0');
    units.resize(ask<size_t>(napi_get_value_string_utf16, env, value, units.data(), units.size()));
    bool needs_second_half = false;
    for (const char16_t unit : units) {
      if (needs_second_half != ((unit & 0xFC00) == 0xDC00)) return true;
      needs_second_half = (unit & 0xFC00) == 0xD800;
    }
    return needs_second_half;
  }

  std::array<char, 128> short_;
  std::unique_ptr<char[]> long_;
  const char* data_ = short_.data();
  size_t size_ = 0;
};

// For an array that lib/ has made, so that reading it runs none of the program's code.
class BytesList {
 public:
  BytesList(napi_env env, napi_value array, const char* what) {
    const auto count = ask<uint32_t>(napi_get_array_length, env, array);
    list_.reserve(count);
    for (uint32_t i = 0; i < count; ++i) {
      const Bytes& bytes = owners_.emplace_back(env, ask(napi_get_element, env, array, i), what);
      list_.push_back({bytes.data(), bytes.size()});
    }
  }

  const larder_bytes* data() const { return list_.data(); }
  size_t size() const { return list_.size(); }

 private:
  std::deque<Bytes> owners_;
  std::vector<larder_bytes> list_;
};

// lib/arguments.js has checked it: a whole number, or Infinity for never.
inline int64_t time_of(napi_env env, napi_value value) {
  const auto time = ask<double>(napi_get_value_double, env, value);
  return std::isinf(time) ? LARDER_NO_TTL : static_cast<int64_t>(time);
}

// A number if that is exact, and otherwise a bigint.
inline napi_value make_integer(napi_env env, int64_t integer) {
  constexpr int64_t kMaxSafe = (int64_t{1} << 53) - 1;
  const bool is_safe = integer >= -kMaxSafe && integer <= kMaxSafe;
  return ask(is_safe ? napi_create_int64 : napi_create_bigint_int64, env, integer);
}

inline napi_value make_buffer(napi_env env, const void* data, size_t size) {
  return ask(napi_create_buffer_copy, env, size, data != nullptr ? data : "", nullptr);
}

inline napi_value make_string(napi_env env, std::string_view text) {
  return ask(napi_create_string_utf8, env, text.data(), text.size());
}

}  // namespace larder_node
