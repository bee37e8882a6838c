#include "daemon/eviction/evictor.hpp"

#include "daemon/eviction/queued_victims.hpp"
#include "daemon/eviction/random_victims.hpp"
#include "daemon/eviction/ranked_victims.hpp"

namespace larder::eviction {
namespace {

using Scope = store::Policy::Scope;

struct Traits {
  Scope scope;
  std::optional<Ranking> ranking;
  shm::AccessKind kind = shm::AccessKind::kRecency;
};

Traits traits_of(config::Policy policy) {
  using enum config::Policy;
  using enum shm::AccessKind;
  switch (policy) {
    case kVolatileTtl: return {Scope::kVolatileKeys, Ranking::kNearestDeadline};
    case kVolatileRandom: return {Scope::kVolatileKeys, std::nullopt};
    case kVolatileLru: return {Scope::kVolatileKeys, Ranking::kOldestStamp};
    case kVolatileLrm: return {Scope::kVolatileKeys, Ranking::kOldestStamp, kModification};
    case kVolatileLfu: return {Scope::kVolatileKeys, Ranking::kLowestCounter, kFrequency};
    case kVolatileS3Fifo: return {Scope::kVolatileKeys, std::nullopt, kQueued};
    case kAllKeysRandom: return {Scope::kAllKeys, std::nullopt};
    case kAllKeysLru: return {Scope::kAllKeys, Ranking::kOldestStamp};
    case kAllKeysLrm: return {Scope::kAllKeys, Ranking::kOldestStamp, kModification};
    case kAllKeysLfu: return {Scope::kAllKeys, Ranking::kLowestCounter, kFrequency};
    case kAllKeysS3Fifo: return {Scope::kAllKeys, std::nullopt, kQueued};
    case kNoEviction: break;
  }
  return {Scope::kNothing, std::nullopt};
}

}  // namespace

Evictor::Evictor(store::Keyspace& keyspace, uint64_t seed, int64_t monotonic_us)
    : keyspace_(keyspace), random_(seed), tracker_(keyspace, random_, monotonic_us) {
  keyspace.set_policy(*this);
}

void Evictor::configure(const config::Settings& settings) {
  const auto [scope, ranking, kind] = traits_of(settings.maxmemory_policy);
  const bool has_queues = tracker_.kind() == shm::AccessKind::kQueued && scope_ == scope;
  scope_ = scope;
  tracker_.configure(kind, settings.lfu_log_factor, settings.lfu_decay_time);
  Sampler sampler(keyspace_, random_, scope == Scope::kVolatileKeys);
  if (kind == shm::AccessKind::kQueued) {
    if (!has_queues) victims_ = std::make_unique<QueuedVictims>(keyspace_, std::move(sampler));
  } else if (ranking) {
    victims_ = std::make_unique<RankedVictims>(keyspace_, tracker_, std::move(sampler), *ranking,
                                               settings.maxmemory_samples);
  } else {
    victims_ = std::make_unique<RandomVictims>(std::move(sampler));
  }
  bytes_per_key_ = victims_->bytes_per_key();
}

void Evictor::step(const store::Budget& budget) {
  while (has_work()) {
    victims_->work_a_little();
    if (budget.spent()) return;
  }
}

bool Evictor::evict_one() {
  if (scope_ == Scope::kNothing) return false;
  const uint64_t used = keyspace_.used_memory();
  collect_touches();
  if (keyspace_.used_memory() < used) return true;  // a touch led to an expired key
  const auto victim = victims_->choose();
  if (!victim) return false;
  if (!victim->slot) return true;
  const shm::ItemView item = keyspace_.view(victim->slot);
  const bool expired = keyspace_.is_expired(item);
  if (!expired && keyspace_.spares(victim->database, victim->slot)) {
    victims_->put_back(*victim);
    return true;
  }
  keyspace_.remove(victim->database, victim->slot,
                   expired ? store::Cause::kExpired : store::Cause::kEvicted);
  return true;
}

Access Evictor::on_insert(const store::Key& key, std::optional<Access> brought) {
  tracker_.count_write();
  return victims_->admit(key, brought.value_or(tracker_.fresh()));
}

Access Evictor::on_overwrite(Access access) {
  tracker_.count_write();
  return tracker_.modified(tracker_.accessed(access));
}

}  // namespace larder::eviction
