#include "daemon/eviction/queued_victims.hpp"

namespace larder::eviction {
namespace {

using shm::Place;

constexpr size_t kSmallShare = 10;
constexpr uint32_t kHitsToPromote = 2;
// If every key has been read, the first victim is a whole lap away. A write does not wait for that.
constexpr int kMostSpared = 512;
// After a flush the queues can start with millions of dead entries.
constexpr int kMostEntriesAtOnce = 2 * kMostSpared;
constexpr size_t kEntriesNotWorthSweeping = 256;

// Hashes do not depend on the database, but ghosts must.
uint64_t ghost_of(uint64_t hash, uint64_t table) { return hash ^ table << 32; }

}  // namespace

QueuedVictims::QueuedVictims(store::Keyspace& keyspace)
    : keyspace_(keyspace),
      random_(keyspace.segment().hash_seed),
      enrolled_tables_(keyspace.size() == 0 ? shm::kDatabases : 0) {}

void QueuedVictims::enqueue(int table, uint64_t hash, Place place) {
  (place.in_main != 0 ? main_ : small_)
      .push({hash, static_cast<uint64_t>(table), place.in_main, place.ticket});
}

shm::Access QueuedVictims::admit(const store::Key& key, shm::Access access) {
  // Faster than entries come, so that a daemon with no idle time keeps up too.
  if (needs_sweeping()) sweeps_owed_ += 4;
  const int table = keyspace_.table_of(key.database);
  Place place = shm::place_of(access);
  place.in_main |= ghosts_.take(ghost_of(key.hash, table));
  place.ticket = random_.next();
  enqueue(table, key.hash, place);
  return shm::queued_word(shm::stamp_of(access), place);
}

std::optional<Victim> QueuedVictims::locate(Entry entry) const {
  const int database = keyspace_.database_of(entry.table);
  const store::Slot slot = keyspace_.dict(database).find_hash(entry.hash);
  if (!slot) return std::nullopt;
  const Place place = shm::place_of(keyspace_.view(slot).access());
  if (place.ticket != entry.ticket || place.in_main != entry.in_main) return std::nullopt;
  return Victim{database, slot};
}

void QueuedVictims::prefetch(const SweptQueue<Entry>& queue) const {
  if (queue.size() <= 8) return;
  keyspace_.dict(keyspace_.database_of(queue[8].table)).prefetch_bucket(queue[8].hash);
  keyspace_.dict(keyspace_.database_of(queue[4].table)).prefetch_matches(queue[4].hash);
}

std::optional<Victim> QueuedVictims::choose() {
  if (enrolling()) work_a_little();
  for (int spared = 0, seen = 0; keyspace_.size() != 0; ++seen) {
    if (seen == kMostEntriesAtOnce) return Victim{};
    if (entries() == 0) {
      // Two keys with one hash can cost one of them its entry.
      if (!enrolling()) enrolled_tables_ = 0;
      enrol_bucket();
      continue;
    }
    SweptQueue<Entry>& queue = small_.size() * kSmallShare >= entries() ? small_ : main_;
    prefetch(queue);
    const Entry entry = queue.pop();
    const std::optional<Victim> victim = locate(entry);
    if (!victim || (spared++ < kMostSpared && spare(entry, victim->slot))) continue;
    if (entry.in_main == 0) {
      ghosts_.fit(keyspace_.size() - keyspace_.size() / kSmallShare);
      ghosts_.add(ghost_of(entry.hash, entry.table));
    }
    return victim;
  }
  return std::nullopt;
}

// Sends a key to the back of the main queue, if it has the hits to pay for that.
bool QueuedVictims::spare(Entry entry, store::Slot slot) {
  const shm::Access access = keyspace_.view(slot).access();
  Place place = shm::place_of(access);
  if (place.hits < (place.in_main != 0 ? 1 : kHitsToPromote)) return false;
  place.hits = place.in_main != 0 ? place.hits - 1 : 0;
  place.in_main = 1;
  keyspace_.set_access(slot, shm::queued_word(shm::stamp_of(access), place));
  enqueue(entry.table, entry.hash, place);
  return true;
}

// ---- In the background ----

// Not in admit(): within a commit, the entry of a key that is still on its way would look dead.
void QueuedVictims::between_batches() {
  if (sweeps_owed_ != 0) sweep(std::exchange(sweeps_owed_, 0));
}

void QueuedVictims::work_a_little() {
  if (!enrolling()) return sweep(32);
  for (int buckets = 0; buckets < 8 && enrolling(); ++buckets) enrol_bucket();
}

// Keys that were there before the queues were. One that is enrolled twice only has its turn early.
void QueuedVictims::enrol_bucket() {
  const store::Dict& dict = keyspace_.dict(keyspace_.database_of(enrolled_tables_));
  if (dict.size() == 0) {
    enrolment_cursor_ = 0;
  } else {
    const uint32_t home = shm::home_of(enrolment_cursor_, dict.bucket_count());
    dict.prefetch_items_in(home);
    dict.for_each_in(home, [&](store::Slot slot) {
      const shm::ItemView item = keyspace_.view(slot);
      enqueue(enrolled_tables_, keyspace_.hash_of(item), shm::place_of(item.access()));
    });
    enrolment_cursor_ = shm::next_cursor(enrolment_cursor_, dict.bucket_count());
  }
  if (enrolment_cursor_ == 0) ++enrolled_tables_;
}

bool QueuedVictims::needs_sweeping() const {
  return entries() > keyspace_.size() * 3 / 2 + kEntriesNotWorthSweeping;
}

void QueuedVictims::sweep(size_t count) {
  // A key that is kept takes a new ticket, which kills any second entry that it has.
  const auto renew = [this](Entry& entry) {
    const std::optional<Victim> key = locate(entry);
    if (!key) return false;
    const shm::Access access = keyspace_.view(key->slot).access();
    Place place = shm::place_of(access);
    entry.ticket = place.ticket = random_.next();
    keyspace_.set_access(key->slot, shm::queued_word(shm::stamp_of(access), place));
    return true;
  };
  for (; count > 0 && needs_sweeping(); --count) {
    (random_.below(entries()) < small_.size() ? small_ : main_).sweep_one(renew);
  }
  if (ghosts_.capacity() > 2 * keyspace_.size() + kEntriesNotWorthSweeping) ghosts_ = {};
}

}  // namespace larder::eviction
