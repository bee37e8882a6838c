#include "outage.hpp"

#include <algorithm>
#include <utility>

#include "messages.hpp"

namespace larder_php {

void Warnings::on_failure(larder_status status, const char* message) {
  const Clock::time_point now = Clock::now();
  if (now - std::exchange(last_failure_, now) > kQuietEndsOutage) warned_ = 0;
  if ((std::exchange(warned_, warned_ | bit_of(status)) & bit_of(status)) != 0) return;
  warn(message);
}

bool OutdatedKeys::add(std::string_view key) {
  if (contains(key)) return true;
  if (bytes_ + key.size() + kOverheadPerKey > kMaxBytes) return false;
  keys_.emplace(key);
  bytes_ += key.size() + kOverheadPerKey;
  return true;
}

void OutdatedKeys::remove(std::string_view key) {
  if (const auto found = keys_.find(key); found != keys_.end()) {
    bytes_ -= key.size() + kOverheadPerKey;
    keys_.erase(found);
  }
}

void OutdatedKeys::try_to_delete(larder_client* client) {
  const Clock::time_point began = Clock::now();
  if (began < next_try_ || larder_is_down(client) != 0) return;
  const auto post_delete = [&](const std::string& key) {
    return larder_del_with(client, key.data(), key.size(), LARDER_POST, nullptr, 0) == LARDER_OK;
  };
  if (std::ranges::all_of(keys_, post_delete) && larder_sync(client) == LARDER_OK) {
    keys_.clear();
    bytes_ = 0;
    return;
  }
  const Clock::duration took = Clock::now() - began;
  if (took > kSlow && larder_is_down(client) == 0) next_try_ = began + kRetryFactor * took;
}

}  // namespace larder_php
