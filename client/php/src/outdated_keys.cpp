#include "outdated_keys.hpp"

#include <cstdlib>

namespace larder_php {
namespace {

size_t hash_of(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

}  // namespace

OutdatedKeys::OldValue OutdatedKeys::OldValue::of(const Read& read) {
  if (read.status() != LARDER_OK) return {read.status() == LARDER_MISS ? kAbsent : kUnknown};
  return {kKnown, hash_of(read.bytes()), read.deadline_ms()};
}

larder_status OutdatedKeys::OldValue::post_delete(larder_client* client, std::string_view key,
                                                  bool has_upstream) const {
  if (kind == kAbsent) return LARDER_MISS;
  if (kind == kUnknown)
    return larder_del_with(client, key.data(), key.size(), LARDER_POST, nullptr, 0);
  const Read read(client, key);
  if (read.status() != LARDER_OK)
    return read.status() == LARDER_WRONG_TYPE ? LARDER_MISS : read.status();
  // A near cache works out a deadline anew at each fetch. APCu's shortest TTL is twice this.
  const int64_t tolerance_ms = has_upstream ? 500 : 0;
  if (of(read).hash != hash || std::abs(read.deadline_ms() - deadline_ms) > tolerance_ms)
    return LARDER_MISS;
  return larder_del_with(client, key.data(), key.size(), LARDER_POST | LARDER_IF_EQUAL,
                         read.bytes().data(), read.bytes().size());
}

bool OutdatedKeys::add(larder_client* client, std::string_view key) {
  if (const auto found = keys_.find(key); found != keys_.end()) {
    found->second = {};  // the write that failed before may yet be applied
    return true;
  }
  if (bytes_ + key.size() + kOverheadPerKey > kMaxBytes) return false;
  const bool is_in_doubt = in_doubt_.size() == kMaxInDoubt || in_doubt_.contains(hash_of(key));
  keys_.emplace(key, is_in_doubt ? OldValue() : OldValue::of(Read(client, key, LARDER_NO_WAIT)));
  bytes_ += key.size() + kOverheadPerKey;
  return true;
}

void OutdatedKeys::note_write_in_doubt(std::string_view key) {
  if (const auto found = keys_.find(key); found != keys_.end()) found->second = {};
  if (in_doubt_.size() < kMaxInDoubt) in_doubt_.insert(hash_of(key));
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
  // Once the daemon has answered, no earlier write of this worker is still on its way.
  larder_upstream upstream = LARDER_UPSTREAM_NONE;
  larder_status status = larder_upstream_mode(client, &upstream);
  for (auto key = keys_.begin(); key != keys_.end() && !is_failure(status); ++key) {
    status = key->second.post_delete(client, key->first, upstream != LARDER_UPSTREAM_NONE);
  }
  if (!is_failure(status)) status = larder_sync(client);
  // Through the read-only socket, the writes would have failed in any case.
  if (!is_failure(status) || status == LARDER_PERMISSION_DENIED) {
    keys_.clear();
    bytes_ = 0;
  } else {
    next_try_ = began + kRetryFactor * (Clock::now() - began);
  }
}

}  // namespace larder_php
