// A part of larder.hpp: what its calls take.
#ifndef LARDER_ARGUMENTS_HPP
#define LARDER_ARGUMENTS_HPP

#include <larder/larder.h>

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <larder/status.hpp>
#include <larder/views.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace larder {

using Deadline = std::chrono::time_point<std::chrono::system_clock, std::chrono::milliseconds>;

// When a key goes: never (the default), after a duration, or at a time of the system clock.
// Both are rounded up to a millisecond.
class Expiry {
 public:
  constexpr Expiry() = default;
  template <class Rep, class Period>
  constexpr Expiry(std::chrono::duration<Rep, Period> ttl) : ms_(saturate(ttl)) {}
  template <class Duration>
  constexpr Expiry(std::chrono::time_point<std::chrono::system_clock, Duration> deadline)
      : ms_(saturate(deadline.time_since_epoch())), flags_(LARDER_DEADLINE) {}

  // As the C API takes it.
  constexpr int64_t ms() const { return ms_; }
  constexpr unsigned flags() const { return flags_; }

 private:
  // Keeps hours::max() from wrapping round into the past.
  template <class Duration>
  static constexpr int64_t saturate(Duration time) {
    constexpr double kFar = 0x1p62;
    const double ms = std::chrono::duration<double, std::milli>(time).count();
    if (ms >= kFar) return LARDER_NO_TTL;
    return ms > -kFar ? std::chrono::ceil<std::chrono::milliseconds>(time).count() : 0;
  }

  int64_t ms_ = LARDER_NO_TTL;
  unsigned flags_ = 0;
};

struct ClientOptions {
  std::string socket{};  // empty: $LARDER_SOCKET, else this user's daemon, else the system's
  int database = 0;
  std::chrono::milliseconds timeout{1000};
  std::string name{};  // empty: the program's
  bool lazy_connect = false;
  bool fail_fast = false;  // UNAVAILABLE at once while the daemon is absent or silent
};

struct SetOptions {
  bool keep_ttl = false;  // an existing key keeps its deadline, and the expiry is for a new one
  // At most one of these.
  bool if_absent = false;
  bool if_present = false;
  std::optional<std::string_view> if_equal{};
};

struct IncrOptions {
  Expiry expiry_if_new{};
  bool if_present = false;  // an absent key is a miss, not zero
};

struct ComputeOptions {
  // For this long after the TTL, one caller computes again while the others get the old value.
  std::chrono::milliseconds stale_for{0};
  std::chrono::milliseconds lease{LARDER_DEFAULT_LEASE_MS};  // then a waiter takes over
  Status* stored = nullptr;  // told how storing went; a miss if this call computed nothing
  // The longest wait for another caller's value, and then UNAVAILABLE. The client's timeout bounds
  // only the wait for a silent daemon.
  std::chrono::milliseconds max_wait = std::chrono::milliseconds::max();
};

struct KeyValue {
  std::string_view key;
  std::string_view value;
  Expiry expiry{};
};

struct Field {
  std::string_view name;
  std::string_view value;
};

// Words, keys, names or members. It points into the caller's strings, and copies none.
class Strings {
 public:
  Strings() = default;
  Strings(std::initializer_list<std::string_view> strings) { add(strings); }
  // This is a template so that a braced list, which would suit both constructors, takes the other.
  template <class = void>
  Strings(std::initializer_list<BytesArg> strings) {
    add(strings);
  }
  Strings(const std::vector<std::string_view>& strings) { add(strings); }
  Strings(const std::vector<std::string>& strings) { add(strings); }

  // As the C API takes them.
  const larder_bytes* data() const { return strings_.data(); }
  size_t size() const { return strings_.size(); }

 private:
  template <class List>
  void add(const List& strings) {
    strings_.reserve(strings.size());
    for (const auto& each : strings) strings_.push_back({each.data(), each.size()});
  }

  std::vector<larder_bytes> strings_;
};

}  // namespace larder

#endif  // LARDER_ARGUMENTS_HPP
