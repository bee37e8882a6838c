#include "daemon/upstream/waiting_copies.hpp"

namespace larder::upstream {

bool WaitingCopies::commit(std::string_view key, const Copy& copy,
                           store::Reservation& reservation) {
  store::Keyspace& keyspace = engine_.keyspace();
  if (copy.deadline <= keyspace.now()) return true;
  store::Change change{.cause = store::Cause::kFetched,
                       .key = keyspace.key(database_, key),
                       .value = *copy.value,
                       .deadline = copy.deadline};
  return keyspace.commit({&change, 1}, &reservation) != store::Refusal::kNotYet;
}

void WaitingCopies::store(std::string_view key, const Copy& copy) {
  forget(key);
  auto reservation = std::make_unique<store::Reservation>(engine_.keyspace(), engine_.clock());
  const size_t size = key.size() + copy.value->size();
  if (commit(key, copy, *reservation) || bytes_ + size > kMaxBytes) return;
  bytes_ += size;
  waiting_.emplace(key, Waiting{copy, std::move(reservation)});
}

const WaitingCopies::Copy* WaitingCopies::find(std::string_view key) const {
  const auto found = waiting_.find(key);
  const bool alive =
      found != waiting_.end() && found->second.copy.deadline > engine_.keyspace().now();
  return alive ? &found->second.copy : nullptr;
}

void WaitingCopies::forget(std::string_view key) {
  const auto found = waiting_.find(key);
  if (found == waiting_.end()) return;
  bytes_ -= key.size() + found->second.copy.value->size();
  waiting_.erase(found);
}

void WaitingCopies::forget_all() {
  waiting_.clear();
  bytes_ = 0;
}

void WaitingCopies::step() {
  if (waiting_.empty()) return;
  engine_.begin_batch();
  // Try each copy, since any of them may be first in the queue of long writes.
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const auto& [key, waiting] = *next++;
    if (waiting.reservation->advance() && commit(key, waiting.copy, *waiting.reservation))
      forget(key);
  }
}

}  // namespace larder::upstream
