// How a family of policies chooses what to evict.
#pragma once

#include <optional>
#include <vector>

#include "daemon/store/keyspace.hpp"
#include "shm/random.hpp"

namespace larder::eviction {

struct Victim {
  int database;
  store::Slot slot;
};

class Victims {
 public:
  virtual ~Victims() = default;
  // Nothing if no key is in scope. A victim with no slot means that the search must go on.
  virtual std::optional<Victim> choose() = 0;

  // The rest are for a family that keeps its own record of the keys.
  virtual uint64_t bytes_per_key() const { return 0; }
  // Gives the access word that a new key is to have.
  virtual shm::Access admit(const store::Key& /*key*/, shm::Access access) { return access; }
  // Called when the key that choose() last gave is not evicted after all.
  virtual void put_back(Victim /*victim*/) {}
  virtual void between_batches() {}
  virtual bool has_work() const { return false; }
  virtual void work_a_little() {}
};

// Draws keys at random from the databases of one partition: any key, or those with a TTL.
class Sampler {
 public:
  Sampler(store::Keyspace& keyspace, shm::Random& random, int partition, bool volatile_only)
      : keyspace_(keyspace),
        random_(random),
        partition_(partition),
        volatile_only_(volatile_only) {}

  int partition() const { return partition_; }
  store::Databases databases() const { return keyspace_.partitions().databases(partition_); }
  bool volatile_only() const { return volatile_only_; }
  bool in_scope(const shm::ItemView& item) const {
    return !volatile_only_ || item.deadline() != shm::kNoDeadline;
  }

  // How many keys are in scope.
  uint64_t population(int database) const {
    const store::Dict& dict = keyspace_.dict(database);
    return volatile_only_ ? dict.expires().size() : dict.size();
  }

  // At least `count` keys, or as many as the database has. It takes whole buckets: stopping part
  // way would shelter the keys in a bucket's later slots for ever.
  const std::vector<store::Slot>& sample(int database, uint64_t count) {
    const store::Dict& dict = keyspace_.dict(database);
    const uint64_t population = this->population(database);
    count = std::min(count, population);
    slots_.clear();
    if (count == 0) return slots_;
    // Keys with a TTL may be few and far between, so those are found by rank.
    uint64_t position = random_.below(volatile_only_ ? population : dict.bucket_count());
    while (slots_.size() < count) {
      const uint32_t home = volatile_only_ ? dict.expires().bucket_of_rank(position % population)
                                           : position % dict.bucket_count();
      dict.prefetch_items_in(home);
      dict.for_each_in(home, [&](store::Slot slot) {
        if (!volatile_only_ || in_scope(keyspace_.view(slot))) slots_.push_back(slot);
      });
      position += volatile_only_ ? dict.expires().tally(home).count : 1;
    }
    return slots_;
  }

  // One key, each about as likely as any other. None if the database has none.
  store::Slot any(int database) {
    // A bucket is accepted in proportion to its keys, or those in full buckets
    // would hardly ever go.
    constexpr int kMaxTries = 64;
    for (int tries = 1; !sample(database, 1).empty(); ++tries) {
      const bool settles = volatile_only_ || tries == kMaxTries;
      const uint64_t index =
          random_.below(std::max<size_t>(slots_.size(), settles ? 0 : 2 * shm::Bucket::kSlots));
      if (index < slots_.size()) return slots_[index];
    }
    return {};
  }

 private:
  store::Keyspace& keyspace_;
  shm::Random& random_;
  int partition_;
  bool volatile_only_;
  std::vector<store::Slot> slots_;
};

}  // namespace larder::eviction
