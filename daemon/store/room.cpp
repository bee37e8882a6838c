// Finding memory for a write, before it starts, as room_plan.hpp decides.
#include <algorithm>

#include "daemon/store/keyspace.hpp"

namespace larder::store {
namespace {

using shm::kPageSize;

// What the first key of a database costs: a leaf, a page of buckets and a page of `expires`.
constexpr uint64_t kEmptyTableCharge = 3 * kPageSize;

int64_t as_signed(uint64_t bytes) { return static_cast<int64_t>(bytes); }

[[gnu::noinline]] Revision::Cost cost_of_revision(const Change& change, bool is_alone) {
  Revision& revision = *change.revision;
  // One store publishes a lone leaf, so nothing else may have to change with it.
  if (!is_alone || !revision.continues(change.key) ||
      change.deadline != revision.origin_deadline()) {
    revision.link_lone_leaf();
  }
  return revision.cost_under(change.key);
}

}  // namespace

struct Keyspace::Demand {
  uint64_t item_bytes = 0;
  uint64_t bytes = 0;  // at worst, with the tables' growth
  uint64_t pages = 0;
  bool has_revisions = false;
  uint32_t tables = 0;                         // a bit for each that has puts
  std::array<uint32_t, shm::kDatabases> puts;  // of those tables only
};

void Keyspace::set_maxmemory(uint64_t bytes) {
  maxmemory_ = bytes;
  heap_.set_size_limit(segment_size_for(bytes));
  may_have_work_ = true;
}

// What a new key may take besides its item: an overflow bucket, and a place with the policy.
int64_t Keyspace::insert_charge() const {
  return as_signed(sizeof(Bucket) + policy_->bytes_per_key());
}

Keyspace::Demand Keyspace::measure(std::span<const Change> batch) const {
  Demand demand;
  uint64_t puts = 0;
  uint64_t steps = 0;
  uint64_t parts = 0;
  for (const Change& change : batch) {
    if (change.kind != Change::kPut) {
      const Key& key = change.key;
      if (batch.size() > 1 && dict(key.database).find(key.bytes, key.hash)) {
        steps += change.kind == Change::kDeadline ? 2 : 1;
      }
      continue;
    }
    const int table = table_of(change.key.database);
    if (change.revision == nullptr) [[likely]] {
      demand.item_bytes += item_charge(change.key.bytes.size() + change.value.size());
    } else {
      const Revision::Cost cost = cost_of_revision(change, /*is_alone=*/batch.size() == 1);
      demand.item_bytes += cost.bytes;
      parts += cost.items - 1;
      demand.has_revisions = true;
    }
    if ((demand.tables >> table & 1) == 0) demand.puts[table] = 0;
    demand.tables |= 1U << table;
    ++demand.puts[table];
    ++puts;
  }
  demand.bytes = demand.item_bytes + puts * insert_charge();
  for (uint32_t tables = demand.tables; tables != 0; tables &= tables - 1) {
    const int table = std::countr_zero(tables);
    if (dicts_[table].pages_to_grow(demand.puts[table]) != 0) [[unlikely]] {
      add_table_growth(batch, table, demand);
    }
  }
  steps += puts;
  const uint64_t record = steps > 1 ? item_charge(steps * sizeof(Step)) : 0;
  if (demand.bytes + record != 0) {
    // Each class may need a new page. An item touches two, a record one or two, and the overflow
    // buckets one. So the pages that any put has left free are enough for a short list of removals.
    const uint64_t for_record = record > shm::kMaxChunkSize ? 2 : 1;
    const uint64_t classes =
        puts == 0 ? for_record : std::min<uint64_t>(2 * puts + parts + 3, kClasses);
    demand.pages = (demand.bytes + record) / kPageSize + classes;
  }
  return demand;
}

void Keyspace::add_table_growth(std::span<const Change> batch, int table, Demand& demand) const {
  const auto growth = [&] { return dicts_[table].pages_to_grow(demand.puts[table]) * kPageSize; };
  // A cache often fills up just here, and must still take the puts that add no key.
  if (used_memory() + demand.bytes + growth() > maxmemory_) {
    demand.puts[table] -= std::ranges::count_if(batch, [&](const Change& change) {
      return change.kind == Change::kPut && table_of(change.key.database) == table &&
             dicts_[table].find(change.key.bytes, change.key.hash);
    });
  }
  demand.bytes += growth();
}

Need Keyspace::need_of(std::span<const Change> batch, const Demand& demand) {
  Need need{
      .growth = as_signed(demand.bytes), .may_evict = demand.tables != 0, .pages = demand.pages};
  // Looking for what the batch replaces is not worth it if there is room anyway.
  if (used_memory() + demand.bytes <= maxmemory_ && heap_.free_pages() >= demand.pages) return need;
  std::vector<Ref>& replaced = retired_;
  std::vector<Ref> origins;
  for (const Change& change : batch) {
    if (const Key* origin = origin_of(change)) {
      origins.push_back(dict(origin->database).find(origin->bytes, origin->hash).item());
      need.growth += as_signed(change.revision->kept_bytes());
    }
    const Slot slot = dict(change.key.database).find(change.key.bytes, change.key.hash);
    if (!slot) continue;
    if (change.kind == Change::kDeadline) {
      if (policy_->may_evict(view(slot).deadline()) && !policy_->may_evict(change.deadline)) {
        need.pinned += as_signed(item_charge(view(slot)));
      }
      continue;
    }
    replaced.push_back(slot.item());
    if (change.kind != Change::kPut || is_expired(view(slot))) continue;
    need.growth -= insert_charge();
    // If it goes early, every put of its key is an insert after all.
    if (policy_->may_evict(view(slot).deadline())) need.evictable_credit += insert_charge();
  }
  std::ranges::sort(origins);
  std::ranges::sort(replaced);
  replaced.erase(std::unique(replaced.begin(), replaced.end()), replaced.end());
  for (const Ref item : replaced) {
    const ItemView old = view_item(heap_, item);
    need.growth -= as_signed(item_charge(old));
    if (!policy_->may_evict(old.deadline())) continue;
    (std::ranges::binary_search(origins, item) ? need.pinned : need.evictable_credit) +=
        as_signed(item_charge(old));
  }
  replaced.clear();
  return need;
}

std::optional<Refusal> Keyspace::reserve(std::span<const Change> batch, Reservation* reservation) {
  Demand demand = measure(batch);
  if (used_memory() + demand.bytes > maxmemory_ || heap_.free_pages() < demand.pages ||
      demand.item_bytes > kLongBytes || !reservations_.empty()) [[unlikely]] {
    const auto refusal = demand.has_revisions ? make_room_for_revisions(batch, demand, reservation)
                                              : make_room(batch, demand, reservation);
    if (refusal) return refusal;
  }
  for (uint32_t tables = demand.tables; tables != 0; tables &= tables - 1) {
    const int table = std::countr_zero(tables);
    dicts_[table].grow_for(demand.puts[table]);
  }
  return std::nullopt;
}

std::optional<Refusal> Keyspace::make_room_for_revisions(std::span<const Change> batch,
                                                         Demand& demand, Reservation* reservation) {
  trees_.begin_noting_moves();
  const std::optional<Refusal> refusal = make_room(batch, demand, reservation);
  const std::unordered_map<Ref, Ref> moves = trees_.end_noting_moves();
  for (const Change& change : batch) {
    if (!moves.empty() && origin_of(change) != nullptr) change.revision->follow(moves);
  }
  return refusal;
}

std::optional<Refusal> Keyspace::make_room(std::span<const Change> batch, Demand& demand,
                                           Reservation* reservation) {
  // After the limit was lowered a write pays its own way, and step() evicts the rest.
  const int64_t ceiling = reservation != nullptr ? reservation->give_back()
                                                 : as_signed(std::max(maxmemory_, used_memory()));
  if (demand.tables != 0 && demand.item_bytes + kEmptyTableCharge > maxmemory_) {
    return Refusal::kTooLarge;
  }
  // A draft is for a lone put, or a rename's. That is a removal if its deadline has passed
  // meanwhile.
  const bool may_draft = !batch.empty() && batch.size() <= 2 && batch.back().kind == Change::kPut;
  if (reservation != nullptr && !may_draft) reservation->drop_draft();
  const uint64_t draft_pages = reservation != nullptr ? reservation->draft_pages_.size() : 0;
  const bool may_wait =
      reservation != nullptr && !reservation->is_out_of_restarts() && demand.tables != 0;
  if (may_wait && demand.item_bytes > kLongBytes && !reservation->join_queue())
    return Refusal::kNotYet;

  Slice slice(*this, may_wait ? reservation : nullptr, batch);
  Need need;
  Search outcome = Search::kFreedSome;
  // Eviction may take a key that the batch overwrites, and its credit with it. Hence the loop.
  for (;; demand = measure(batch)) {
    need = need_of(batch, demand);
    need.pages -= draft_pages;
    outcome = search_for_room(need, ceiling, slice);
    if (outcome == Search::kFound || outcome == Search::kOutOfTime) break;
    if (outcome == Search::kFreedSome) continue;
    if (reservations_.empty()) {
      return outcome == Search::kSegmentFull ? Refusal::kSegmentFull : Refusal::kOverMaxmemory;
    }
    // No write is refused for the sake of one that has not been applied.
    reservations_.back()->restart();
  }
  if (!may_wait) return std::nullopt;

  reservation->unmet_ = need;
  const Change& last = batch.back();
  const bool ready =
      outcome == Search::kFound &&
      (!may_draft || reservation->extend_draft({last.key.bytes, last.value, last.key.hash}));
  if (!ready) reservation->hold(ceiling);
  if (outcome == Search::kFound) reservation->unmet_.reset();
  return ready ? std::nullopt : std::optional(Refusal::kNotYet);
}

Keyspace::Search Keyspace::search_for_room(const Need& need, int64_t ceiling, Slice& slice) {
  // The segment grows by a huge page at a time, which the kernel can take milliseconds to supply.
  while (heap_.free_pages() < need.pages && heap_.provide(heap_.free_pages() + 1)) {
    if (heap_.free_pages() < need.pages && slice.can_end()) return Search::kOutOfTime;
  }
  const MemoryState memory = memory_state(ceiling);
  const RoomPlan plan = RoomPlan::make(need, memory);
  const auto has_freed_some = [&] { return as_signed(used_memory()) != memory.used; };
  while (plan.is_short(as_signed(used_memory()), as_signed(heap_.used())) && collect_garbage()) {
    if (slice.ends_after_unit()) return Search::kOutOfTime;
  }
  if (has_freed_some()) return Search::kFreedSome;

  switch (plan.remedy) {
    case RoomPlan::Remedy::kCompact: return compact(need.pages, /*may_evict=*/false, slice);
    case RoomPlan::Remedy::kRefuseOverMaxmemory: return Search::kOverMaxmemory;
    case RoomPlan::Remedy::kRefuseSegmentFull: return Search::kSegmentFull;
    case RoomPlan::Remedy::kEvict: break;
  }
  while (as_signed(used_memory()) > plan.most_used) {
    if (!slice.evict_one()) return Search::kOverMaxmemory;
    if (slice.ends_after_unit()) return Search::kOutOfTime;
  }
  if (has_freed_some()) return Search::kFreedSome;
  const Search compacted = compact(need.pages, /*may_evict=*/true, slice);
  return compacted == Search::kFound && has_freed_some() ? Search::kFreedSome : compacted;
}

MemoryState Keyspace::memory_state(int64_t ceiling) const {
  return {.maxmemory = as_signed(maxmemory_),
          .ceiling = ceiling,
          .used = as_signed(used_memory()),
          .heap_used = as_signed(heap_.used()),
          .reserved = as_signed(reserved_bytes_),
          .evictable = as_signed(evictable_bytes()),
          .free_pages = heap_.free_pages(),
          .fillable_pages =
              as_signed(heap_.pages() - 1 - heap_.held_pages()) - as_signed(heap_.classes_in_use()),
          .at_size_limit = segment_size() >= segment_size_for(maxmemory_),
          .evicts_for_full_tmpfs = evicts_for_full_tmpfs_};
}

// Page by page, since a reservation can hold on to whole pages but not to gaps.
Keyspace::Search Keyspace::compact(uint64_t pages, bool may_evict, Slice& slice) {
  while (heap_.free_pages() < pages) {
    const bool freed = free_a_page();
    if (!freed && !may_evict) return Search::kSegmentFull;
    if (!freed && !slice.evict_one()) return Search::kOverMaxmemory;
    if (heap_.free_pages() < pages && (freed ? slice.ends_after_step() : slice.ends_after_unit()))
      return Search::kOutOfTime;
  }
  return Search::kFound;
}

uint64_t Keyspace::evictable_bytes() const {
  const Policy::Scope scope = policy_->scope();
  if (scope == Policy::Scope::kNothing) return 0;
  uint64_t bytes = scope == Policy::Scope::kAllKeys ? policy_memory() : 0;
  for (const Dict& each : dicts_) {
    bytes += scope == Policy::Scope::kAllKeys ? each.item_bytes() : each.volatile_bytes();
  }
  return bytes;
}

}  // namespace larder::store
