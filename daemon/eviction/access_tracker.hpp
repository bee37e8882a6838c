// Keeps access words up to date, from the daemon's own reads and writes and from clients' touches.
//
// A reader posts a touch only for a key stamped before the published clock. That clock moves
// once a second, or sooner when a sixteenth of the keys have been written. So a hot key
// costs one touch for each step, however fast the cache turns over, and only the newest keys
// are ever left unranked.
#pragma once

#include <functional>
#include <span>

#include "daemon/store/keyspace.hpp"
#include "shm/random.hpp"
#include "shm/touch.hpp"

namespace larder::eviction {

using shm::Access;

class AccessTracker {
 public:
  AccessTracker(store::Keyspace& keyspace, shm::Random& random, int64_t monotonic_us);

  void configure(shm::AccessKind kind, uint32_t lfu_log_factor, uint32_t lfu_decay_time);
  shm::AccessKind kind() const { return kind_; }

  void set_time(int64_t monotonic_us);
  // In ticks. It never wraps, and it is larger than any idle time, so the two can be subtracted.
  uint64_t now() const { return now_; }

  Access fresh() const;
  Access accessed(Access access);
  // For a change to a key whose access has been counted.
  Access modified(Access access) const {
    return kind_ == shm::AccessKind::kModification ? fresh() : access;
  }
  void count_write();

  uint32_t counter(Access access) const { return shm::decayed_counter(access, now_, decay_time_); }
  uint64_t idle_ticks(Access access) const { return shm::idle_ticks(access, now_); }

  void apply(std::span<const shm::Touch> touches);
  // By database. Where it is set, it hears the hash of each key that a touch says was read.
  std::array<std::function<void(uint64_t)>, shm::kDatabases> on_read;

 private:
  void apply(const shm::Touch& touch);
  Access touched(Access access, const shm::Touch& touch);
  Access counted(Access access, uint64_t odds_already_beaten);
  Access hit(Access access, uint32_t hits) const;
  void publish_clock();

  store::Keyspace& keyspace_;
  shm::AccessRule& rule_;
  shm::Random& random_;
  shm::AccessKind kind_ = shm::AccessKind::kRecency;
  uint32_t log_factor_ = 0;
  uint32_t decay_time_ = 0;
  int64_t origin_us_;
  uint64_t origin_;
  uint64_t now_;
  uint64_t published_ = 0;
  uint64_t writes_until_publishing_ = 0;
};

}  // namespace larder::eviction
