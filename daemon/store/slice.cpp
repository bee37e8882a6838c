// One turn of a search for room: when it ends, and which keys it must not evict.
#include <algorithm>

#include "daemon/store/keyspace.hpp"

namespace larder::store {
namespace {

// How long one write may look for room before others get their turn.
constexpr int64_t kSliceUs = 1000;
// The clock is read only this often, so that a small write never has to read it.
constexpr int kUnitsBetweenClockReadings = 8;
// If the policy offers spared keys this often in a row, there is little else left to evict.
constexpr size_t kMostSparedInARow = 32;
// The same for the keys that a batch gives new deadlines.
constexpr size_t kMostRenewedInARow = 10'000;
// Both grow with the number of such keys, since a queue may offer each several times.
constexpr size_t kOffersOfEachKey = 10;

}  // namespace

Keyspace::Slice::Slice(Keyspace& keyspace, Reservation* reservation, std::span<const Change> batch)
    : keyspace_(keyspace), reservation_(reservation) {
  keyspace.slice_ = this;
  if (can_end()) spared_in_a_row_ = reservation->spared_in_a_row_;
  for (const Change& change : batch) {
    if (const Key* origin = origin_of(change)) pinned_.emplace_back(origin->database, origin->hash);
    if (change.kind != Change::kDeadline) continue;
    const bool stays_evictable =
        keyspace.policy_->may_evict(keyspace.partitions_.of(change.key.database), change.deadline);
    (stays_evictable ? renewed_ : pinned_).emplace_back(change.key.database, change.key.hash);
  }
  std::ranges::sort(renewed_);
  std::ranges::sort(pinned_);
}

bool Keyspace::Slice::evict_one(int partition) {
  const size_t spared = renewed_.size() + pinned_.size();
  if (spared_in_a_row_ > kMostRenewedInARow + kOffersOfEachKey * spared) {
    // There seems to be no other victim. A renewed key may go after all, but no pinned one.
    if (renewed_.empty()) return false;
    renewed_.clear();
    spared_in_a_row_ = 0;
  }
  return keyspace_.policy_->evict_one(partition);
}

bool Keyspace::Slice::ends_after_unit() {
  if (!can_end()) return false;
  // Keys that were written together lie together in a queue, so each may add its offers.
  const size_t most = kMostSparedInARow + kOffersOfEachKey * reservation_->spared_.size();
  if (spared_in_a_row_ < std::min(most, kMostRenewedInARow)) {
    return ++units_ % kUnitsBetweenClockReadings == 0 && ends_after_step();
  }
  // The write must read its keys once more, and then evict them without letting go of the loop.
  reservation_->restarts_ = Reservation::kMaxRestarts;
  return true;
}

bool Keyspace::Slice::ends_after_step() {
  if (!can_end()) return false;
  if (!budget_) budget_.emplace(reservation_->clock_, kSliceUs);
  return budget_->spent();
}

bool Keyspace::Slice::is_spared(int database, uint64_t hash) const {
  const Name name(database, hash);
  if (can_end() && std::ranges::binary_search(reservation_->spared_, name)) return true;
  return std::ranges::binary_search(renewed_, name) || std::ranges::binary_search(pinned_, name);
}

bool Keyspace::Slice::spares(int database, Slot victim) {
  const bool spared = (can_end() || !renewed_.empty() || !pinned_.empty()) &&
                      is_spared(database, keyspace_.hash_of(keyspace_.view(victim)));
  spared_in_a_row_ = spared ? spared_in_a_row_ + 1 : 0;
  return spared;
}

bool Keyspace::is_spared(int database, uint64_t hash) const {
  return slice_ != nullptr && slice_->is_spared(database, hash);
}

bool Keyspace::spares(int database, Slot victim) {
  return slice_ != nullptr && slice_->spares(database, victim);
}

}  // namespace larder::store
