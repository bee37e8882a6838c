#include "daemon/eviction/evictor.hpp"

#include "config/database.hpp"
#include "daemon/eviction/queued_victims.hpp"
#include "daemon/eviction/random_victims.hpp"
#include "daemon/eviction/ranked_victims.hpp"

namespace larder::eviction {
namespace {

using Scope = store::Policy::Scope;

struct Traits {
  Scope scope;
  std::optional<Ranking> ranking;
};

Traits traits_of(config::Policy policy) {
  using enum config::Policy;
  switch (policy) {
    case kVolatileTtl: return {Scope::kVolatileKeys, Ranking::kNearestDeadline};
    case kVolatileRandom:
    case kVolatileS3Fifo: return {Scope::kVolatileKeys, std::nullopt};
    case kVolatileLru:
    case kVolatileLrm: return {Scope::kVolatileKeys, Ranking::kOldestStamp};
    case kVolatileLfu: return {Scope::kVolatileKeys, Ranking::kLowestCounter};
    case kAllKeysRandom:
    case kAllKeysS3Fifo: return {Scope::kAllKeys, std::nullopt};
    case kAllKeysLru:
    case kAllKeysLrm: return {Scope::kAllKeys, Ranking::kOldestStamp};
    case kAllKeysLfu: return {Scope::kAllKeys, Ranking::kLowestCounter};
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
  for (int number = 0; number < store::kPartitions; ++number) {
    if (keyspace_.partitions().all().has(number)) continue;
    partitions_[number] = {};
    bytes_per_key_[number] = 0;
    with_queues_.remove(number);
  }
  // All partitions share one kind of access word. Settings that would need two have been refused.
  std::optional<shm::AccessKind> kind = config::access_kind_of(settings.maxmemory_policy);
  configure_partition(store::kSharedPartition, settings.maxmemory_policy,
                      settings.maxmemory_samples);
  for (const config::DatabaseLimit& each : settings.databases) {
    if (!kind) kind = config::access_kind_of(each.maxmemory_policy);
    configure_partition(each.number, each.maxmemory_policy, settings.maxmemory_samples);
  }
  tracker_.configure(kind.value_or(shm::AccessKind::kRecency), settings.lfu_log_factor,
                     settings.lfu_decay_time);
  takes_memory_ = !with_queues_.empty();
}

void Evictor::configure_partition(int number, config::Policy policy, int samples) {
  const auto [scope, ranking] = traits_of(policy);
  const store::Databases databases = keyspace_.partitions().databases(number);
  Partition& partition = partitions_[number];
  const bool needs_queues = config::access_kind_of(policy) == shm::AccessKind::kQueued;
  // New queues would lose the order of the keys, and the ghosts.
  if (needs_queues && with_queues_.has(number) && partition.scope == scope &&
      partition.databases == databases) {
    return;
  }
  partition.scope = scope;
  partition.databases = databases;
  Sampler sampler(keyspace_, random_, number, scope == Scope::kVolatileKeys);
  if (needs_queues) {
    partition.victims = std::make_unique<QueuedVictims>(keyspace_, std::move(sampler));
  } else if (ranking) {
    partition.victims =
        std::make_unique<RankedVictims>(keyspace_, tracker_, std::move(sampler), *ranking, samples);
  } else {
    partition.victims = std::make_unique<RandomVictims>(std::move(sampler));
  }
  needs_queues ? with_queues_.add(number) : with_queues_.remove(number);
  bytes_per_key_[number] = partition.victims->bytes_per_key();
}

bool Evictor::has_work() const {
  bool has_work = false;
  for (const int partition : with_queues_) has_work |= partitions_[partition].victims->has_work();
  return has_work;
}

void Evictor::step(const store::Budget& budget) {
  for (const int partition : with_queues_) {
    for (Victims& victims = *partitions_[partition].victims; victims.has_work();) {
      victims.work_a_little();
      if (budget.spent()) return;
    }
  }
}

bool Evictor::evict_one(int partition) {
  if (scope(partition) == Scope::kNothing) return false;
  Victims& victims = *partitions_[partition].victims;
  const uint64_t used = keyspace_.used_memory();
  collect_touches();
  if (keyspace_.used_memory() < used) return true;  // a touch led to an expired key
  const auto victim = victims.choose();
  if (!victim) return false;
  if (!victim->slot) return true;
  const shm::ItemView item = keyspace_.view(victim->slot);
  const bool expired = keyspace_.is_expired(item);
  if (!expired && keyspace_.spares(victim->database, victim->slot)) {
    victims.put_back(*victim);
    return true;
  }
  keyspace_.remove(victim->database, victim->slot,
                   expired ? store::Cause::kExpired : store::Cause::kEvicted);
  return true;
}

Access Evictor::on_insert(const store::Key& key, std::optional<Access> brought) {
  tracker_.count_write();
  Victims& victims = *partitions_[keyspace_.partitions().of(key.database)].victims;
  return victims.admit(key, brought.value_or(tracker_.fresh()));
}

Access Evictor::on_overwrite(Access access) {
  tracker_.count_write();
  return tracker_.modified(tracker_.accessed(access));
}

}  // namespace larder::eviction
