#include "daemon/expiry/cycle.hpp"

#include <algorithm>

namespace larder::expiry {

Tuning Tuning::from(int effort, int hz) {
  const auto extra = static_cast<uint32_t>(effort - 1);
  return {.keys_per_round = 20 + 5 * extra,
          .slow_budget_us = (25 + 2 * int64_t{extra}) * 1'000'000 / hz / 100,
          .fast_budget_us = 1000 + 250 * int64_t{extra},
          .tolerated_percent = 10 - extra};
}

void Cycle::begin_slow() {
  if (running_) end(/*out_of_time=*/slow_);
  begin(/*slow=*/true, tuning_.slow_budget_us);
}

bool Cycle::try_begin_fast() {
  if (running_) return false;
  if (!last_ran_out_ && statistics_.stale_percent < tuning_.tolerated_percent) return false;
  const int64_t now = clock_.monotonic_us();
  if (now < next_fast_us_) return false;
  next_fast_us_ = now + 2 * tuning_.fast_budget_us;
  begin(/*slow=*/false, tuning_.fast_budget_us);
  return true;
}

void Cycle::begin(bool slow, int64_t budget_us) {
  running_ = true;
  slow_ = slow;
  budget_us_ = budget_us;
  seen_ = expired_ = 0;
  left_due_keys_ = false;
  databases_left_ = shm::kDatabases;
  next_database();
}

void Cycle::end(bool out_of_time) {
  running_ = false;
  last_ran_out_ = out_of_time;
  statistics_.out_of_time += out_of_time;
  const double percent =
      seen_ == 0 ? 0 : 100.0 * static_cast<double>(expired_) / static_cast<double>(seen_);
  statistics_.stale_percent = 0.95 * statistics_.stale_percent + 0.05 * percent;
}

bool Cycle::next_database() {
  // A database's turn ends when a round finds only a small share of expired keys. Unlike Redis's
  // sampling, `expires` can find the keys that are still due, so a SLOW cycle with time left goes
  // round the databases again.
  if (databases_left_ == 0 && slow_ && std::exchange(left_due_keys_, false)) {
    databases_left_ = shm::kDatabases;
  }
  if (databases_left_ == 0) return false;
  --databases_left_;
  database_ = (database_ + 1) % shm::kDatabases;
  return true;
}

void Cycle::step(int64_t slice_us) {
  if (!running_) return;
  const int64_t start = clock_.monotonic_us();
  const int64_t allowed = std::min(slice_us, budget_us_);
  int64_t spent = 0;
  bool more = true;
  while (more && spent < allowed) {
    const uint64_t seen_before = seen_;
    const Verdict verdict = run_round();
    left_due_keys_ |= verdict == Verdict::kTolerable;
    if (verdict != Verdict::kGoOn) more = next_database();
    if (seen_ != seen_before) spent = clock_.monotonic_us() - start;
  }
  statistics_.busy_us += spent;
  budget_us_ -= spent;
  if (!more || budget_us_ <= 0) end(/*out_of_time=*/more);
}

Cycle::Verdict Cycle::run_round() {
  store::Expires& expires = keyspace_.dict(database_).expires();
  uint32_t& cursor = cursors_[database_];
  uint32_t seen = 0;
  uint32_t expired = 0;
  bool exhausted = false;
  // Long values take long to free, so a round also ends once it has freed kLongBytes.
  const uint64_t floor = keyspace_.used_memory() - std::min(keyspace_.used_memory(), kLongBytes);
  while (seen < tuning_.keys_per_round && !exhausted && keyspace_.used_memory() >= floor) {
    if (const auto due = expires.next_due(cursor, keyspace_.now())) {
      const auto counts = keyspace_.expire_bucket(database_, *due);
      seen += counts.seen;
      expired += counts.expired;
      cursor = *due + 1;
    } else {
      exhausted = std::exchange(cursor, 0) == 0;
    }
  }
  seen_ += seen;
  expired_ += expired;
  statistics_.rounds += seen != 0;
  if (exhausted) return Verdict::kNothingDue;
  return expired * 100 / seen > tuning_.tolerated_percent ? Verdict::kGoOn : Verdict::kTolerable;
}

}  // namespace larder::expiry
