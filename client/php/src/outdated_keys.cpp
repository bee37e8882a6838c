#include "outdated_keys.hpp"

#include <cstdlib>

namespace larder_php {

OutdatedKeys::OldValue OutdatedKeys::OldValue::of(const Read& read) {
  if (read.status() != LARDER_OK) return {};
  return {std::hash<std::string_view>()(read.bytes()), read.deadline_ms()};
}

bool OutdatedKeys::OldValue::is_in(const Read& read) const {
  // A near cache works out a deadline anew at each fetch. APCu's shortest TTL is twice this.
  constexpr int64_t kToleranceMs = 500;
  return hash && hash == of(read).hash && std::abs(read.deadline_ms() - deadline_ms) < kToleranceMs;
}

bool OutdatedKeys::add(larder_client* client, std::string_view key) {
  if (const auto found = keys_.find(key); found != keys_.end()) {
    found->second.reset();  // the write that failed before may yet be applied
    return true;
  }
  if (bytes_ + key.size() + kOverheadPerKey > kMaxBytes) return false;
  const Read read(client, key, LARDER_NO_WAIT);
  keys_.emplace(key, is_failure(read.status()) ? Known() : OldValue::of(read));
  bytes_ += key.size() + kOverheadPerKey;
  return true;
}

void OutdatedKeys::remove(std::string_view key) {
  if (const auto found = keys_.find(key); found != keys_.end()) {
    bytes_ -= key.size() + kOverheadPerKey;
    keys_.erase(found);
  }
}

larder_status OutdatedKeys::post_delete(larder_client* client, std::string_view key,
                                        const Known& old) {
  if (!old) return larder_del_with(client, key.data(), key.size(), LARDER_POST, nullptr, 0);
  const Read read(client, key);
  if (read.status() == LARDER_WRONG_TYPE) return LARDER_MISS;
  if (!old->is_in(read)) return read.status();
  return larder_del_with(client, key.data(), key.size(), LARDER_POST | LARDER_IF_EQUAL,
                         read.bytes().data(), read.bytes().size());
}

void OutdatedKeys::try_to_delete(larder_client* client) {
  const Clock::time_point began = Clock::now();
  if (began < next_try_ || larder_is_down(client) != 0) return;
  // Once it has answered, no earlier write of this worker is still on its way.
  larder_status status = larder_ping(client);
  for (auto key = keys_.begin(); key != keys_.end() && !is_failure(status); ++key) {
    status = post_delete(client, key->first, key->second);
  }
  if (!is_failure(status)) status = larder_sync(client);
  // Through the read-only socket, the writes would have failed in any case.
  if (!is_failure(status) || status == LARDER_PERMISSION_DENIED) {
    keys_.clear();
    bytes_ = 0;
  } else if (larder_is_down(client) == 0) {
    next_try_ = began + kRetryFactor * (Clock::now() - began);
  }
}

}  // namespace larder_php
