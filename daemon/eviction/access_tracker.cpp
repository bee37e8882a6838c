#include "daemon/eviction/access_tracker.hpp"

#include <algorithm>

namespace larder::eviction {
namespace {

using shm::AccessKind;
using shm::Touch;

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr uint64_t kPublishingInterval = shm::ticks_in(1'000'000);
constexpr uint64_t kUnrankedShare = 16;
constexpr size_t kTouchesAtOnce = 16;

}  // namespace

AccessTracker::AccessTracker(store::Keyspace& keyspace, shm::Random& random, int64_t monotonic_us)
    : keyspace_(keyspace),
      rule_(keyspace.segment().access),
      random_(random),
      origin_us_(monotonic_us),
      // No stamp that the last daemon made is later than this.
      origin_(std::max(rule_.clock.load(kRelaxed) + kPublishingInterval, shm::kStampMask + 1)),
      now_(origin_) {
  publish_clock();
}

void AccessTracker::configure(AccessKind kind, uint32_t lfu_log_factor, uint32_t lfu_decay_time) {
  kind_ = kind;
  log_factor_ = lfu_log_factor;
  decay_time_ = lfu_decay_time;
  rule_.kind.store(static_cast<uint32_t>(kind), kRelaxed);
  rule_.lfu_log_factor.store(lfu_log_factor, kRelaxed);
  rule_.lfu_decay_time.store(lfu_decay_time, kRelaxed);
}

void AccessTracker::set_time(int64_t monotonic_us) {
  now_ = origin_ + shm::ticks_in(monotonic_us - origin_us_);
  if (now_ - published_ >= kPublishingInterval) publish_clock();
}

void AccessTracker::count_write() {
  if (writes_until_publishing_-- == 0) publish_clock();
}

void AccessTracker::publish_clock() {
  // Every reader has this cache line, so storing an unchanged value would cost each a cache miss.
  if (std::exchange(published_, now_) != now_) rule_.clock.store(now_, kRelaxed);
  writes_until_publishing_ = keyspace_.size() / kUnrankedShare;
}

Access AccessTracker::fresh() const {
  if (kind_ == AccessKind::kQueued) return shm::queued_word(now_, {});
  if (kind_ == AccessKind::kFrequency) return shm::counted_word(kind_, now_, shm::kInitialCounter);
  return shm::recency_word(now_);
}

Access AccessTracker::accessed(Access access) {
  switch (kind_) {
    case AccessKind::kRecency: return shm::recency_word(now_);
    case AccessKind::kFrequency: return counted(access, 1);
    case AccessKind::kQueued: return hit(access, 1);
    case AccessKind::kModification: break;
  }
  return access;
}

Access AccessTracker::hit(Access access, uint32_t hits) const {
  shm::Place place = shm::place_of(access);
  place.hits = std::min(place.hits + hits, shm::Place::kMaxHits);
  return shm::queued_word(now_, place);
}

// A reader has already won the chance to raise the counter as it saw it. If the counter has risen
// since, the chance is now smaller, and a second draw makes up the difference. Without that, many
// readers at once would inflate the counter.
Access AccessTracker::counted(Access access, uint64_t odds_already_beaten) {
  uint32_t count = counter(access);
  if (count < shm::kMaxCounter &&
      random_.below(shm::increment_odds(count, log_factor_)) < odds_already_beaten) {
    ++count;
  }
  return shm::counted_word(kind_, now_, count);
}

void AccessTracker::apply(std::span<const Touch> touches) {
  const auto dict_of = [&](const Touch& touch) -> store::Dict& {
    return keyspace_.dict(static_cast<int>(touch.database));
  };
  while (!touches.empty()) {
    const auto some = touches.first(std::min(touches.size(), kTouchesAtOnce));
    for (const Touch& touch : some) dict_of(touch).prefetch_bucket(touch.hash);
    for (const Touch& touch : some) dict_of(touch).prefetch_matches(touch.hash);
    for (const Touch& touch : some) apply(touch);
    touches = touches.subspan(some.size());
  }
}

void AccessTracker::apply(const Touch& touch) {
  const auto database = static_cast<int>(touch.database);
  const store::Slot slot = keyspace_.dict(database).find_hash(touch.hash);
  if (!slot) return;
  const shm::ItemView item = keyspace_.view(slot);
  if (keyspace_.is_expired(item)) return keyspace_.remove(database, slot, store::Cause::kExpired);
  if (touch.kind == Touch::kExpired) return;
  if (on_read[database]) on_read[database](touch.hash);
  keyspace_.set_access(slot, touched(item.access(), touch));
}

Access AccessTracker::touched(Access access, const Touch& touch) {
  const bool counts = touch.kind == Touch::kIncrement;
  if (kind_ == AccessKind::kQueued) return hit(access, counts ? 1 : 0);
  if (kind_ != AccessKind::kFrequency) return accessed(access);
  return counted(access, counts ? shm::increment_odds(touch.counter, log_factor_) : 0);
}

}  // namespace larder::eviction
