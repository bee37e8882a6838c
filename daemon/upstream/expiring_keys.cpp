#include "daemon/upstream/expiring_keys.hpp"

namespace larder::upstream {
namespace {

// About what one takes, with its containers.
size_t cost_of(std::string_view key) { return key.size() + 128; }

}  // namespace

void ExpiringKeys::remember(std::string_view key, int64_t until_us) {
  forget(key);
  const auto entry = oldest_first_.insert(oldest_first_.end(), {std::string(key), until_us});
  by_key_[entry->key] = entry;
  bytes_ += cost_of(key);
  while (bytes_ > kMaxBytes) forget(oldest_first_.front().key);
}

void ExpiringKeys::forget(std::string_view key) {
  const auto found = by_key_.extract(key);
  if (!found) return;
  bytes_ -= cost_of(key);
  oldest_first_.erase(found.mapped());  // last, as `key` may lie in it
}

void ExpiringKeys::forget_expired(int64_t now_us) {
  while (!oldest_first_.empty() && oldest_first_.front().until_us <= now_us) {
    forget(oldest_first_.front().key);
  }
}

bool ExpiringKeys::contains(std::string_view key, int64_t now_us) const {
  const auto found = by_key_.find(key);
  return found != by_key_.end() && now_us < found->second->until_us;
}

}  // namespace larder::upstream
