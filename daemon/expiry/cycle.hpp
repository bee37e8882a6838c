// Active expiry: Redis's SLOW and FAST cycles, led by `expires` to the buckets that may be due.
// A cycle spends its budget in slices, so that writes go on in between.
#pragma once

#include <array>
#include <cstdint>

#include "daemon/store/keyspace.hpp"

namespace larder::expiry {

struct Tuning {
  static Tuning from(int effort, int hz);

  uint32_t keys_per_round;
  int64_t slow_budget_us;
  int64_t fast_budget_us;  // FAST cycles start at least twice this long apart
  uint32_t tolerated_percent;
};

class Cycle {
 public:
  struct Statistics {
    double stale_percent = 0;  // a running estimate, over the keys that cycles have seen
    uint64_t out_of_time = 0;
    uint64_t busy_us = 0;
    uint64_t rounds = 0;
  };

  Cycle(store::Keyspace& keyspace, const store::Clock& clock)
      : keyspace_(keyspace), clock_(clock) {}

  void tune(Tuning tuning) { tuning_ = tuning; }

  // Called on every tick. The new cycle replaces one that is still running.
  void begin_slow();
  // Called before the loop sleeps, and between batches. Starts a cycle only if the last one ran out
  // of time, or if `stale_percent` has reached the tolerated share.
  bool try_begin_fast();

  bool running() const { return running_; }
  // Runs rounds for about `slice_us`, or until the cycle ends.
  void step(int64_t slice_us);

  uint32_t cursor(int database) const { return cursors_[database]; }
  const Statistics& statistics() const { return statistics_; }
  void reset_statistics() { statistics_ = {}; }

 private:
  enum class Verdict { kGoOn, kTolerable, kNothingDue };

  void begin(bool slow, int64_t budget_us);
  void end(bool out_of_time);
  Verdict run_round();
  bool next_database();

  store::Keyspace& keyspace_;
  const store::Clock& clock_;
  Tuning tuning_ = Tuning::from(1, 10);
  Statistics statistics_;
  std::array<uint32_t, shm::kDatabases> cursors_{};
  int database_ = shm::kDatabases - 1;
  int64_t next_fast_us_ = 0;
  bool last_ran_out_ = false;

  // The cycle that is running.
  bool running_ = false;
  bool slow_ = false;
  bool left_due_keys_ = false;
  int databases_left_ = 0;
  int64_t budget_us_ = 0;
  uint64_t seen_ = 0;
  uint64_t expired_ = 0;
};

}  // namespace larder::expiry
