// Finding memory: for a write before it starts, and in the background.
//
// A write must pass two tests. What is used afterwards must be within maxmemory, which
// eviction sees to. And there must be free pages for its new items while the old ones still stand,
// which growth or compaction sees to.
#include <algorithm>
#include <limits>

#include "daemon/store/keyspace.hpp"

namespace larder::store {
namespace {

using shm::kPageSize;

// What the first key of a database costs: a leaf, a page of buckets and a page of `expires`.
constexpr uint64_t kEmptyTableCharge = 3 * kPageSize;

int64_t as_signed(uint64_t bytes) { return static_cast<int64_t>(bytes); }

}  // namespace

struct Keyspace::Demand {
  uint64_t item_bytes = 0;
  uint64_t bytes = 0;  // at worst, with the tables' growth
  uint64_t pages = 0;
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
  for (const Change& change : batch) {
    if (change.kind != Change::kPut) continue;
    const int table = table_of(change.key.database);
    demand.item_bytes += item_charge(change.key.bytes.size() + change.value.size());
    if ((demand.tables >> table & 1) == 0) demand.puts[table] = 0;
    demand.tables |= 1U << table;
    ++demand.puts[table];
    ++puts;
  }
  demand.bytes = demand.item_bytes + puts * insert_charge();
  for (uint32_t tables = demand.tables; tables != 0; tables &= tables - 1) {
    const int table = std::countr_zero(tables);
    demand.bytes += dicts_[table].pages_to_grow(demand.puts[table]) * kPageSize;
  }
  const uint64_t record = batch.size() > 1 ? item_charge(batch.size() * sizeof(Step)) : 0;
  if (demand.bytes + record != 0) {
    // Each class may need a new page. An item touches two; the record and overflow buckets, three.
    const uint64_t classes = std::min<uint64_t>(2 * puts + 3, kClasses);
    demand.pages = (demand.bytes + record) / kPageSize + classes;
  }
  return demand;
}

std::optional<Refusal> Keyspace::reserve(std::span<const Change> batch) {
  Demand demand = measure(batch);
  if (used_memory() + demand.bytes > maxmemory_ || !heap_.provide(demand.pages)) [[unlikely]] {
    if (const auto refusal = make_room(batch, demand)) return refusal;
  }
  for (uint32_t tables = demand.tables; tables != 0; tables &= tables - 1) {
    const int table = std::countr_zero(tables);
    dicts_[table].grow_for(demand.puts[table]);
  }
  return std::nullopt;
}

std::optional<Refusal> Keyspace::make_room(std::span<const Change> batch, Demand& demand) {
  if (demand.tables != 0 && demand.item_bytes + kEmptyTableCharge > maxmemory_) {
    return Refusal::kTooLarge;
  }
  // After the limit was lowered a write pays its own way, and step() evicts the rest.
  const int64_t ceiling = as_signed(std::max(maxmemory_, used_memory()));

  // Eviction may take a key that the batch overwrites, and its credit with it. Hence the loop.
  for (;; demand = measure(batch)) {
    std::vector<Ref>& replaced = retired_;
    int64_t growth = as_signed(demand.bytes);
    int64_t evictable_credit = 0;
    for (const Change& change : batch) {
      const Slot slot = dict(change.key.database).find(change.key.bytes, change.key.hash);
      if (!slot) continue;
      replaced.push_back(slot.item());
      if (change.kind != Change::kPut || is_expired(view(slot))) continue;
      growth -= insert_charge();
      // If it goes early, every put of its key is an insert after all.
      if (policy_->may_evict(view(slot).deadline())) evictable_credit += insert_charge();
    }
    std::ranges::sort(replaced);
    replaced.erase(std::unique(replaced.begin(), replaced.end()), replaced.end());
    for (const Ref item : replaced) {
      const ItemView old = view_item(heap_, item);
      growth -= as_signed(item_charge(old));
      if (policy_->may_evict(old.deadline())) evictable_credit += as_signed(item_charge(old));
    }
    replaced.clear();

    // The heap's use below which compaction is sure to free enough pages.
    int64_t compactable = std::numeric_limits<int64_t>::max();
    if (!heap_.provide(demand.pages)) {
      compactable = (as_signed(heap_.pages() - 1) - as_signed(heap_.classes_in_use()) -
                     as_signed(demand.pages)) *
                    as_signed(kPageSize);
    }
    const int64_t used = as_signed(used_memory());
    const bool shrinks = growth <= 0;
    const bool can_evict =
        used - as_signed(evictable_bytes()) + growth + evictable_credit <= as_signed(maxmemory_);
    const int64_t affordable = (shrinks || can_evict ? ceiling : as_signed(maxmemory_)) - growth;
    const auto over = [&] {
      return as_signed(used_memory()) > affordable || as_signed(heap_.used()) > compactable;
    };
    if (!over()) break;

    while (over() && collect_garbage()) {
    }
    if (as_signed(used_memory()) != used) continue;

    if (!shrinks && !can_evict) return Refusal::kOverMaxmemory;
    if (used - as_signed(evictable_bytes()) > compactable) {
      const bool at_size_limit = segment_size() >= segment_size_for(maxmemory_);
      return at_size_limit ? Refusal::kOverMaxmemory : Refusal::kSegmentFull;
    }
    while (over()) {
      if (!policy_->evict_one()) return Refusal::kOverMaxmemory;
    }
  }

  while (heap_.free_pages() < demand.pages) {
    if (!free_a_page()) return Refusal::kSegmentFull;
  }
  return std::nullopt;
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

// Frees a little of what nobody can read any more, under every policy. False if there is none.
bool Keyspace::collect_garbage() {
  if (dismantle_some()) return true;
  for (int database = 0; database < shm::kDatabases; ++database) {
    Expires& expires = dict(database).expires();
    if (expires.size() == 0) continue;
    if (const auto due = expires.next_due(0, now_)) {
      expire_bucket(database, *due);
      return true;
    }
  }
  return false;
}

bool Keyspace::dismantle_some() {
  if (flushed_.empty()) return false;
  if (!flushed_.back().dismantle_some()) flushed_.pop_back();
  return true;
}

bool Keyspace::shrink_some() {
  for (Dict& each : dicts_) {
    if (!each.wants_merge()) continue;
    const uint64_t charge = each.merge_charge();
    if (charge != 0 && !heap_.provide(1) && !free_a_page()) continue;
    if (charge != 0 && used_memory() + charge > maxmemory_) {
      // One more victim is a small price for the pages that merging goes on to free.
      if (policy_->evict_one()) return true;
      continue;
    }
    each.merge();
    return true;
  }
  return false;
}

bool Keyspace::free_a_page() {
  // A flushed item has no dict to be moved in.
  const uint64_t before = heap_.free_pages();
  while (dismantle_some()) {
    if (heap_.free_pages() > before) return true;
  }
  const std::vector<Ref> chunks = heap_.begin_evacuation();
  for (const Ref chunk : chunks) move_chunk(chunk);
  statistics_.moved_chunks += chunks.size();
  return !chunks.empty();
}

void Keyspace::move_chunk(Ref chunk) {
  if (heap_.class_of(chunk) == kOverflowClass) {
    for (auto each = dicts_.begin(); !each->move_overflow(chunk);) ++each;
    return;
  }
  const ItemView item = view_item(heap_, chunk);
  const auto* piece = heap_.at<shm::Piece>(chunk);
  if (!item.chained() || piece->previous == 0) {
    const uint64_t hash = hash_of(item);
    for (auto each = dicts_.begin(); !each->move_item(chunk, hash);) ++each;
    return;
  }
  const Ref copy = heap_.copy(chunk);
  publish(heap_.at<shm::Piece>(piece->previous)->next, copy);
  if (const Ref next = peek(piece->next)) heap_.at<shm::Piece>(next)->previous = copy;
  // A later piece knows its key's hash but not its database. A needless bump costs a reader a
  // retry.
  for (const Dict& each : dicts_) each.bump_home_of(peek(piece->item.deadline));
  heap_.free(chunk);
}

bool Keyspace::step(const Budget& budget) {
  constexpr int kUnitsBetweenChecks = 16;
  const auto meet_limit = [&] {
    return used_memory() > maxmemory_ && (collect_garbage() || policy_->evict_one());
  };
  do {
    for (int unit = 0; unit < kUnitsBetweenChecks; ++unit) {
      if (!dismantle_some() && !shrink_some() && !meet_limit()) return may_have_work_ = false;
    }
  } while (!budget.spent());
  return may_have_work_ = true;
}

}  // namespace larder::store
