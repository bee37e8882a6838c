// allkeys-s3fifo and volatile-s3fifo, after Yang and others, "FIFO queues are all you
// need for cache eviction".
//
// A new key waits in the small queue, which has a tenth of the keys. With two hits it goes on to
// the main queue; otherwise it is evicted and leaves a ghost, and a key that comes back while its
// ghost lasts goes straight to the main queue. There each hit, up to three, buys one more lap.
//
// The queues are derived. They name keys by hash and hear nothing of removals, so an entry may be
// dead. A key's place is in its access word, from which a successor enrols it again.
//
// Under volatile-s3fifo a key joins a queue when it gains a TTL. When it loses the TTL it gives up
// its ticket, which kills its entry. So a key with a ticket is in a queue, or waits to be enrolled.
#pragma once

#include "daemon/eviction/ghosts.hpp"
#include "daemon/eviction/swept_queue.hpp"
#include "daemon/eviction/victims.hpp"

namespace larder::eviction {

class QueuedVictims final : public Victims, private store::Listener {
 public:
  // It queues the keys that are in the sampler's scope.
  QueuedVictims(store::Keyspace& keyspace, Sampler sampler);
  QueuedVictims(const QueuedVictims&) = delete;
  QueuedVictims& operator=(const QueuedVictims&) = delete;
  ~QueuedVictims() override { keyspace_.remove_listener(*this); }

  std::optional<Victim> choose() override;

  // That covers a key's entry, half as much again for dead entries, a ghost, and the containers'
  // overhead. A key without a TTL pays too, so that giving it one needs no memory.
  uint64_t bytes_per_key() const override { return 16; }
  shm::Access admit(const store::Key& key, shm::Access access) override;
  void put_back(Victim victim) override;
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

  void on_commit(std::span<const store::Change> batch) override;

  uint64_t candidates() const;
  size_t entries() const { return small_.size() + main_.size(); }
  uint8_t draw_ticket();
  shm::Access join(int database, uint64_t hash, shm::Access access);
  void enqueue(int table, uint64_t hash, shm::Place place);
  std::optional<Victim> locate(Entry entry) const;
  SweptQueue<Entry>& next_queue();
  void prefetch(const SweptQueue<Entry>& queue) const;
  bool spare(Entry entry, store::Slot slot);

  bool enrolling() const { return enrolled_tables_ < shm::kDatabases; }
  void enrol(int table, store::Slot slot);
  void enrol_bucket();
  void enrol_sample();
  bool needs_sweeping() const;
  void sweep(size_t count);

  store::Keyspace& keyspace_;
  Sampler sampler_;
  SweptQueue<Entry> small_;
  SweptQueue<Entry> main_;
  Ghosts ghosts_;
  shm::Random random_;
  int enrolled_tables_ = 0;
  uint32_t enrolment_cursor_ = 0;
  size_t sweeps_owed_ = 0;
  bool small_is_next_ = false;
};

}  // namespace larder::eviction
