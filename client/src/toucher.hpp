#pragma once

#include <array>

#include "shm/access.hpp"
#include "shm/channel.hpp"
#include "shm/random.hpp"
#include "shm/segment.hpp"

namespace larder::client {

// Tells the daemon of the reads that would change an access word, and of no others. A touch that
// does not fit is dropped: the key's next read makes it again.
class Toucher {
 public:
  explicit Toucher(uint64_t seed) : random_(seed) {}

  void on_hit(shm::TouchQueue& queue, const shm::AccessRule& rule, int database, uint64_t hash,
              shm::Access access) {
    const uint64_t clock = rule.clock.load(std::memory_order_relaxed);
    const auto kind = static_cast<shm::AccessKind>(rule.kind.load(std::memory_order_relaxed));
    if (kind == shm::AccessKind::kFrequency) {
      count(queue, rule, database, hash, access, clock);
    } else if (kind == shm::AccessKind::kQueued &&
               shm::place_of(access).hits < shm::Place::kMaxHits) {
      count_hit(queue, database, hash, access, clock);
    } else if (kind != shm::AccessKind::kModification && shm::stamped_before(access, clock)) {
      post_once(queue, shm::Touch::kRefresh, database, hash, clock);
    }
  }

  void on_expired(shm::TouchQueue& queue, int database, uint64_t hash, int64_t deadline) {
    post_once(queue, shm::Touch::kExpired, database, hash, ~static_cast<uint64_t>(deadline));
  }

 private:
  // The daemon takes up to a tick to apply a touch. This remembers what is on its way.
  struct Sent {
    uint32_t mark : 24;
    uint32_t counter : 8;
  };

  static uint32_t mark_of(uint64_t hash, uint64_t occasion) {
    return ((hash ^ occasion << 16) * 0x9e37'79b9'7f4a'7c15) >> 40;
  }
  static shm::Touch make(shm::Touch::Kind kind, int database, uint64_t hash, uint32_t counter) {
    return {hash, counter, static_cast<uint64_t>(database), kind};
  }

  void post_once(shm::TouchQueue& queue, shm::Touch::Kind kind, int database, uint64_t hash,
                 uint64_t occasion) {
    Sent& sent = sent_[hash % sent_.size()];
    const uint32_t mark = mark_of(hash, occasion);
    if (sent.mark != mark && queue.push(make(kind, database, hash, 0))) sent = {mark, 0};
  }

  void count(shm::TouchQueue& queue, const shm::AccessRule& rule, int database, uint64_t hash,
             shm::Access access, uint64_t clock) {
    constexpr auto kRelaxed = std::memory_order_relaxed;
    const bool stale = shm::stamped_before(access, clock);
    uint32_t counter =
        shm::decayed_counter(access, clock, stale ? rule.lfu_decay_time.load(kRelaxed) : 0);
    // Draw against the value that the counter will have after the touches already sent. Otherwise a
    // burst of reads would flood the queue.
    Sent& sent = sent_[hash % sent_.size()];
    const uint32_t mark = mark_of(hash, clock);
    if (sent.mark == mark) counter = std::max<uint32_t>(counter, sent.counter);
    const uint64_t odds = shm::increment_odds(counter, rule.lfu_log_factor.load(kRelaxed));
    if (counter < shm::kMaxCounter && random_.below(odds) == 0) {
      if (queue.push(make(shm::Touch::kIncrement, database, hash, counter)))
        sent = {mark, counter + 1};
    } else if (stale) {
      post_once(queue, shm::Touch::kRefresh, database, hash, clock);
    }
  }

  void count_hit(shm::TouchQueue& queue, int database, uint64_t hash, shm::Access access,
                 uint64_t clock) {
    Sent& sent = sent_[hash % sent_.size()];
    const uint32_t mark = mark_of(hash, clock ^ access);
    const uint32_t hits = sent.mark == mark ? sent.counter : shm::place_of(access).hits;
    if (hits < shm::Place::kMaxHits &&
        queue.push(make(shm::Touch::kIncrement, database, hash, 0))) {
      sent = {mark, hits + 1};
    }
  }

  shm::Random random_;
  std::array<Sent, 1024> sent_{};
};

}  // namespace larder::client
