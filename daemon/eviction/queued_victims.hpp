// allkeys-s3fifo, after Yang and others, "FIFO queues are all you need for cache eviction".
//
// A new key waits in the small queue, which has a tenth of the keys. With two hits it goes on to
// the main queue; otherwise it is evicted and leaves a ghost, and a key that comes back while its
// ghost lasts goes straight to the main queue. There each hit, up to three, buys one more lap.
//
// The queues are derived. They name keys by hash and hear nothing of removals, so an entry may be
// dead. A key's place is in its access word, from which a successor enrols it again.
#pragma once

#include "daemon/eviction/ghosts.hpp"
#include "daemon/eviction/swept_queue.hpp"
#include "daemon/eviction/victims.hpp"

namespace larder::eviction {

class QueuedVictims final : public Victims {
 public:
  explicit QueuedVictims(store::Keyspace& keyspace);

  std::optional<Victim> choose() override;

  // One entry and a half, a ghost, and what their containers add.
  uint64_t bytes_per_key() const override { return 16; }
  shm::Access admit(const store::Key& key, shm::Access access) override;
  void between_batches() override;
  bool has_work() const override { return enrolling() || needs_sweeping(); }
  void work_a_little() override;

 private:
  struct Entry {
    uint64_t hash : 48;
    uint64_t table : 4;  // which outlasts a swap of databases
    uint64_t in_main : 1;
    uint64_t ticket : 5;
  };

  size_t entries() const { return small_.size() + main_.size(); }
  void enqueue(int table, uint64_t hash, shm::Place place);
  std::optional<Victim> locate(Entry entry) const;
  void prefetch(const SweptQueue<Entry>& queue) const;
  bool spare(Entry entry, store::Slot slot);

  bool enrolling() const { return enrolled_tables_ < shm::kDatabases; }
  void enrol_bucket();
  bool needs_sweeping() const;
  void sweep(size_t count);

  store::Keyspace& keyspace_;
  SweptQueue<Entry> small_;
  SweptQueue<Entry> main_;
  Ghosts ghosts_;
  shm::Random random_;
  int enrolled_tables_ = 0;
  uint32_t enrolment_cursor_ = 0;
  size_t sweeps_owed_ = 0;
};

}  // namespace larder::eviction
