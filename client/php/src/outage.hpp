// What the APCu functions remember of their failures, since their callers rarely look.
#pragma once

#include <chrono>
#include <set>
#include <string>

#include "zend.hpp"

namespace larder_php {

// One warning for each kind of failure in an outage.
class Warnings {
 public:
  void on_failure(larder_status status, const char* message);
  // A full cache takes some writes, so a write ends only an outage of the daemon.
  void on_write() { warned_ &= ~bit_of(LARDER_UNAVAILABLE); }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kQuietEndsOutage{60};

  static uint32_t bit_of(larder_status status) {
    return 1U << (status == LARDER_OUTCOME_UNKNOWN ? LARDER_UNAVAILABLE : status);
  }

  uint32_t warned_ = 0;
  Clock::time_point last_failure_;
};

// Keys whose store or delete failed, and which may therefore hold a value that the program believes
// to be gone. They must read as misses until they have been deleted.
class OutdatedKeys {
 public:
  static constexpr size_t kMaxBytes = size_t{16} << 20;

  bool empty() const { return keys_.empty(); }
  bool contains(std::string_view key) const { return keys_.contains(key); }
  // False if there is no room for it.
  bool add(std::string_view key);
  void remove(std::string_view key);
  // Deletes them all, unless the daemon is still down or has lately been slow to refuse.
  void try_to_delete(larder_client* client);

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr size_t kOverheadPerKey = 80;
  // Failed tries take no more than about a tenth of the program's time.
  static constexpr int kRetryFactor = 10;
  static constexpr std::chrono::milliseconds kSlow{1};

  std::set<std::string, std::less<>> keys_;
  size_t bytes_ = 0;
  Clock::time_point next_try_;
};

}  // namespace larder_php
