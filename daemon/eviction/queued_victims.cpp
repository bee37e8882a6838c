#include "daemon/eviction/queued_victims.hpp"

namespace larder::eviction {
namespace {

using shm::Place;

constexpr size_t kSmallShare = 10;
constexpr uint32_t kHitsToPromote = 2;
// If every key has hits, the first victim is found only after going through the whole queue. That
// takes too long for one write, so after this many keys the next one is evicted regardless.
constexpr int kMostSpared = 512;
// After a flush the queues can start with millions of dead entries.
constexpr int kMostEntriesAtOnce = 2 * kMostSpared;
constexpr size_t kEntriesNotWorthSweeping = 256;
// With fewer to choose from, a key that is often read would soon run out of hits.
constexpr uint64_t kFewestEntries = 32;
constexpr uint8_t kNoTicket = 0;
constexpr uint8_t kLastTicket = 31;

// A key has the same hash in every database, but its ghost must count in only one.
uint64_t ghost_of(uint64_t hash, uint64_t table) { return hash ^ table << 32; }

bool has_ticket(shm::Access access) { return shm::place_of(access).ticket != kNoTicket; }

shm::Access with_ticket(shm::Access access, uint8_t ticket) {
  Place place = shm::place_of(access);
  place.ticket = ticket;
  return shm::queued_word(shm::stamp_of(access), place);
}

}  // namespace

QueuedVictims::QueuedVictims(store::Keyspace& keyspace, Sampler sampler)
    : keyspace_(keyspace),
      sampler_(std::move(sampler)),
      random_(keyspace.segment().hash_seed),
      enrolled_tables_(keyspace.keys_in_partition(sampler_.partition()) == 0 ? shm::kDatabases
                                                                             : 0) {
  if (sampler_.volatile_only()) keyspace.add_listener(*this);
}

uint64_t QueuedVictims::candidates() const {
  if (!sampler_.volatile_only()) return keyspace_.keys_in_partition(sampler_.partition());
  uint64_t keys = 0;
  for (const int database : sampler_.databases()) {
    keys += sampler_.population(database);
  }
  return keys;
}

uint8_t QueuedVictims::draw_ticket() { return 1 + random_.below(kLastTicket); }

void QueuedVictims::enqueue(int table, uint64_t hash, Place place) {
  (place.in_main != 0 ? main_ : small_)
      .push({hash, static_cast<uint64_t>(table), place.in_main, place.ticket});
}

// Puts a key at the back of its queue, and gives the access word that it is to have.
shm::Access QueuedVictims::join(int database, uint64_t hash, shm::Access access) {
  // Each new entry pays for sweeping four, so dead entries go even if the daemon is never idle.
  if (needs_sweeping()) sweeps_owed_ += 4;
  const int table = keyspace_.table_of(database);
  Place place = shm::place_of(access);
  place.in_main |= ghosts_.take(ghost_of(hash, table));
  place.ticket = draw_ticket();
  enqueue(table, hash, place);
  return shm::queued_word(shm::stamp_of(access), place);
}

shm::Access QueuedVictims::admit(const store::Key& key, shm::Access access) {
  // Whether the key has a TTL is not known until on_commit().
  if (sampler_.volatile_only()) return with_ticket(access, kNoTicket);
  return join(key.database, key.hash, access);
}

// It writes only access words, which are no change to a key.
void QueuedVictims::on_commit(std::span<const store::Change> batch) {
  using enum store::Change::Kind;
  for (const store::Change& change : batch) {
    if (change.kind == kRemove || change.kind == kClear || change.kind == kSwap) continue;
    const store::Key& key = change.key;
    if (!sampler_.databases().has(key.database)) continue;
    const store::Slot slot = keyspace_.dict(key.database).find(key.bytes, key.hash);
    if (!slot) continue;
    const shm::ItemView item = keyspace_.view(slot);
    const shm::Access access = item.access();
    if (sampler_.in_scope(item) == has_ticket(access)) continue;
    keyspace_.set_access(slot, has_ticket(access) ? with_ticket(access, kNoTicket)
                                                  : join(key.database, key.hash, access));
  }
}

void QueuedVictims::put_back(Victim victim) {
  const shm::ItemView item = keyspace_.view(victim.slot);
  // The main queue may hold nothing but spared keys, which would then be chosen again for ever.
  small_is_next_ = true;
  keyspace_.set_access(victim.slot, join(victim.database, keyspace_.hash_of(item), item.access()));
}

std::optional<Victim> QueuedVictims::locate(Entry entry) const {
  const int database = keyspace_.database_of(entry.table);
  const store::Slot slot = keyspace_.dict(database).find_if(entry.hash, [&](shm::Ref ref) {
    const shm::ItemView item = keyspace_.view(ref);
    const Place place = shm::place_of(item.access());
    return place.ticket == entry.ticket && place.in_main == entry.in_main &&
           sampler_.in_scope(item) && keyspace_.hash_of(item) == entry.hash;
  });
  if (!slot) return std::nullopt;
  return Victim{database, slot};
}

SweptQueue<QueuedVictims::Entry>& QueuedVictims::next_queue() {
  if (std::exchange(small_is_next_, false) && !small_.empty()) return small_;
  return small_.size() * kSmallShare >= entries() ? small_ : main_;
}

void QueuedVictims::prefetch(const SweptQueue<Entry>& queue) const {
  if (queue.size() <= 8) return;
  keyspace_.dict(keyspace_.database_of(queue[8].table)).prefetch_bucket(queue[8].hash);
  keyspace_.dict(keyspace_.database_of(queue[4].table)).prefetch_matches(queue[4].hash);
}

std::optional<Victim> QueuedVictims::choose() {
  const uint64_t keys = candidates();
  if (keys == 0) return std::nullopt;
  if (enrolling()) work_a_little();
  for (int spared = 0, seen = 0; seen < kMostEntriesAtOnce; ++seen) {
    if (entries() < std::min(keys, kFewestEntries)) enrol_sample();
    SweptQueue<Entry>& queue = next_queue();
    prefetch(queue);
    const Entry entry = queue.pop();
    const std::optional<Victim> victim = locate(entry);
    if (!victim || (spared++ < kMostSpared && spare(entry, victim->slot))) continue;
    if (entry.in_main == 0) {
      ghosts_.fit(keys - keys / kSmallShare);
      ghosts_.add(ghost_of(entry.hash, entry.table));
    }
    return victim;
  }
  return Victim{};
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

// This cannot be done in admit(): there a new key is not in its dict yet, so its entry looks dead.
void QueuedVictims::between_batches() {
  if (sweeps_owed_ != 0) sweep(std::exchange(sweeps_owed_, 0));
}

void QueuedVictims::work_a_little() {
  if (!enrolling()) return sweep(32);
  for (int buckets = 0; buckets < 8 && enrolling(); ++buckets) enrol_bucket();
}

// Queues a key that was stored before the queues were made. If a key is queued twice, the only harm
// is that it reaches the front early.
void QueuedVictims::enrol(int table, store::Slot slot) {
  const shm::ItemView item = keyspace_.view(slot);
  const bool in_scope = sampler_.in_scope(item);
  shm::Access access = item.access();
  if (in_scope != has_ticket(access)) {
    access = with_ticket(access, in_scope ? draw_ticket() : kNoTicket);
    keyspace_.set_access(slot, access);
  }
  if (in_scope) enqueue(table, keyspace_.hash_of(item), shm::place_of(access));
}

// A write does not wait for enrol_bucket() to find the few keys with a TTL among millions without.
void QueuedVictims::enrol_sample() {
  for (const int database : sampler_.databases()) {
    for (const store::Slot slot : sampler_.sample(database, kFewestEntries)) {
      enrol(keyspace_.table_of(database), slot);
    }
  }
}

void QueuedVictims::enrol_bucket() {
  const int database = keyspace_.database_of(enrolled_tables_);
  const store::Dict& dict = keyspace_.dict(database);
  if (dict.size() == 0 || !sampler_.databases().has(database)) {
    enrolment_cursor_ = 0;
  } else {
    const uint32_t home = shm::home_of(enrolment_cursor_, dict.bucket_count());
    dict.prefetch_items_in(home);
    dict.for_each_in(home, [&](store::Slot slot) { enrol(enrolled_tables_, slot); });
    enrolment_cursor_ = shm::next_cursor(enrolment_cursor_, dict.bucket_count());
  }
  if (enrolment_cursor_ == 0) ++enrolled_tables_;
}

bool QueuedVictims::needs_sweeping() const {
  return entries() > candidates() * 3 / 2 + kEntriesNotWorthSweeping;
}

void QueuedVictims::sweep(size_t count) {
  // A key that is kept takes a new ticket, which kills any second entry that it has.
  const auto renew = [this](Entry& entry) {
    const std::optional<Victim> key = locate(entry);
    if (!key) return false;
    entry.ticket = draw_ticket();
    keyspace_.set_access(key->slot, with_ticket(keyspace_.view(key->slot).access(), entry.ticket));
    return true;
  };
  for (; count > 0 && needs_sweeping(); --count) {
    (random_.below(entries()) < small_.size() ? small_ : main_).sweep_one(renew);
  }
  if (ghosts_.capacity() > 2 * candidates() + kEntriesNotWorthSweeping) ghosts_ = {};
}

}  // namespace larder::eviction
