// When a caller that wants a computed value asks for the lease, and on what terms. Threads and
// sessions follow the same rules.
#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "client/src/thread_state.hpp"
#include "shm/hashing.hpp"

namespace larder::client {

inline constexpr int64_t kMaxLeaseMs = int64_t{24} * 60 * 60 * 1000;
// A caller that has an old value waits no longer than this to hear who refreshes it.
inline constexpr std::chrono::milliseconds kStalePatience{20};

// How long to wait for the answer to a kLease, which itself may wait.
constexpr std::chrono::milliseconds lease_patience(const shm::LeaseTerms& terms,
                                                   int64_t timeout_ms) {
  return std::chrono::milliseconds(timeout_ms + std::max<int64_t>(terms.wait_ms, 0) + 1);
}

inline Status check_lease_terms(int64_t stale_for_ms, int64_t lease_ms, int64_t max_wait_ms) {
  if (stale_for_ms >= 0 && stale_for_ms <= LARDER_NO_TTL / 2 && lease_ms >= 0 &&
      lease_ms <= kMaxLeaseMs && max_wait_ms >= 0) {
    return Status::kOk;
  }
  return fail(Status::kInvalidArgument, {"stale_for must be zero or more and finite, the lease at "
                                         "most a day, and the longest wait zero or more"});
}

inline constexpr const char* kGaveUpWaiting = "the caller gave up waiting for the value";

inline Status waited_too_long() {
  return fail(Status::kUnavailable, {"another caller is still computing the value, and the longest "
                                     "wait has passed; try again, or allow a longer wait"});
}

class LeaseAsker {
 public:
  LeaseAsker(int64_t stale_for_ms, int64_t lease_ms, int64_t max_wait_ms)
      : stale_for_ms_(stale_for_ms),
        lease_ms_(lease_ms != 0 ? lease_ms : LARDER_DEFAULT_LEASE_MS),
        max_wait_ms_(max_wait_ms) {}

  bool is_fresh(int64_t deadline_ms) const {
    return stale_for_ms_ == 0 || deadline_ms - clock_ms(CLOCK_REALTIME_COARSE) > stale_for_ms_;
  }
  // The key outlives its TTL by stale_for.
  int64_t life_ms(int64_t ttl_ms) const {
    int64_t sum = 0;
    return __builtin_add_overflow(ttl_ms, stale_for_ms_, &sum) ? LARDER_NO_TTL : sum;
  }

  // For a caller that has an old value.
  shm::LeaseTerms terms_to_refresh() const { return {lease_ms_, 0, stale_for_ms_}; }
  // For a caller that has no value, and would wait `wait_ms` before it asks again. Empty if it has
  // asked before, and has used up its longest wait.
  std::optional<shm::LeaseTerms> terms_to_wait(int64_t wait_ms) {
    const int64_t now_ms = clock_ms(CLOCK_MONOTONIC);
    const bool is_first = !has_waited();
    if (is_first) began_ms_ = now_ms;
    const int64_t waited_ms = now_ms - *began_ms_;
    if (!is_first && waited_ms >= max_wait_ms_) return std::nullopt;
    wait_ms = waited_ms >= 2 * lease_ms_ ? shm::LeaseTerms::kInsist
                                         : std::min(wait_ms, max_wait_ms_ - waited_ms);
    return shm::LeaseTerms{lease_ms_, wait_ms, stale_for_ms_};
  }
  bool has_waited() const { return began_ms_.has_value(); }

 private:
  int64_t stale_for_ms_;
  int64_t lease_ms_;
  int64_t max_wait_ms_;
  std::optional<int64_t> began_ms_;
};

// While someone else refreshes a value, the process asks about it only ten times a second.
class RefreshPause {
 public:
  RefreshPause(const Attachment& view, std::string_view key, int64_t deadline_ms)
      : hash_(shm::hash_key(key, view.hash_seed ^ deadline_ms)),
        has_daemon_(view.control != nullptr && view.control->daemon_present()) {}

  bool allows_asking() const {
    return has_daemon_ &&
           (slot().hash != hash_ || clock_ms(CLOCK_MONOTONIC_COARSE) >= slot().until_ms);
  }
  void begin() const {
    constexpr int64_t kPauseMs = 100;
    slot().hash = hash_;
    slot().until_ms = clock_ms(CLOCK_MONOTONIC_COARSE) + kPauseMs;
  }

 private:
  struct Slot {
    std::atomic<uint64_t> hash;
    std::atomic<int64_t> until_ms;
  };

  // Shared by the process's threads. Keys that collide only make each other ask sooner.
  Slot& slot() const {
    static constinit std::array<Slot, 256> slots{};
    return slots[hash_ % slots.size()];
  }

  uint64_t hash_;
  bool has_daemon_;
};

}  // namespace larder::client
