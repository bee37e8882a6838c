// Working out how much memory a batch asks for: of the whole segment, and of each partition that
// it puts keys in. room.cpp then finds that memory.
#include <algorithm>

#include "daemon/store/keyspace.hpp"

namespace larder::store {
namespace {

[[gnu::noinline]] Revision::Cost cost_of_revision(const Change& change, bool is_alone) {
  Revision& revision = *change.revision;
  // A lone leaf is published by one store, so it will do only if nothing else changes with it.
  if (!is_alone || !revision.continues(change.key) ||
      change.deadline != revision.origin_deadline()) {
    revision.link_lone_leaf();
  }
  return revision.cost_under(change.key);
}

// An ordinary write measures kAllDatabases, a constant, so there this compiles to nothing.
bool is_outside(Databases databases, const Key& key) {
  return databases != kAllDatabases && !databases.has(key.database);
}

}  // namespace

// What a new key may take besides its item: an overflow bucket, and a place with the policy.
int64_t Keyspace::insert_charge(int database) const {
  if (!policy_->takes_memory()) return sizeof(Bucket);
  return as_signed(sizeof(Bucket) + policy_->bytes_per_key(partitions_.of(database)));
}

Keyspace::Demand Keyspace::measure(std::span<const Change> batch, Databases databases) const {
  Demand demand;
  uint64_t puts = 0;
  uint64_t steps = 0;
  uint64_t parts = 0;
  for (const Change& change : batch) {
    const Key& key = change.key;
    if (is_outside(databases, key)) continue;
    if (change.kind != Change::kPut) {
      if (batch.size() > 1 && dict(key.database).find(key.bytes, key.hash)) {
        steps += change.kind == Change::kDeadline ? 2 : 1;
      }
      continue;
    }
    const int table = table_of(key.database);
    if (change.revision == nullptr) [[likely]] {
      demand.item_bytes += item_charge(key.bytes.size() + change.value.size());
    } else {
      const Revision::Cost cost = cost_of_revision(change, /*is_alone=*/batch.size() == 1);
      demand.item_bytes += cost.bytes;
      // A collection that moves in from another partition brings all its parts along.
      if (const Key* origin = origin_of(change); origin && is_outside(databases, *origin)) {
        demand.item_bytes += change.revision->kept_bytes();
      }
      parts += cost.items - 1;
      demand.has_revisions = true;
    }
    if (!demand.tables.has(table)) demand.puts[table] = 0;
    demand.tables.add(table);
    ++demand.puts[table];
    ++puts;
    demand.bytes += insert_charge(key.database);
  }
  demand.bytes += demand.item_bytes;
  for (const int table : demand.tables) {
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
    demand.pages = (demand.bytes + record) / shm::kPageSize + classes;
  }
  return demand;
}

void Keyspace::add_table_growth(std::span<const Change> batch, int table, Demand& demand) const {
  const auto growth = [&] {
    return dicts_[table].pages_to_grow(demand.puts[table]) * shm::kPageSize;
  };
  // A cache or a partition often fills up just when its table would grow, and must still take the
  // puts that add no key.
  if (partitions_.is_divided() || used_memory() + demand.bytes + growth() > maxmemory()) {
    demand.puts[table] -= std::ranges::count_if(batch, [&](const Change& change) {
      return change.kind == Change::kPut && table_of(change.key.database) == table &&
             dicts_[table].find(change.key.bytes, change.key.hash);
    });
  }
  demand.bytes += growth();
}

bool Keyspace::fits_its_partition(std::span<const Change> batch, const Demand& demand) const {
  if (demand.tables.empty()) return true;
  // Rarer batches are left to needs_of(): one that spans databases, or may move a collection.
  if (demand.tables.has_several() || (demand.has_revisions && batch.size() > 1)) return false;
  const Key& key = std::ranges::find(batch, Change::kPut, &Change::kind)->key;
  const int partition = partitions_.of(key.database);
  return used_in_partition(partition) + demand.bytes <= limit_in_force(partition);
}

Needs Keyspace::needs_of(std::span<const Change> batch, const Demand& demand) {
  Needs needs{.whole = {.growth = as_signed(demand.bytes),
                        .may_evict = !demand.tables.empty(),
                        .pages = demand.pages}};
  if (partitions_.is_divided()) [[unlikely]] {
    add_partition_needs(batch, needs);
  }
  // Looking for what the batch replaces is not worth it if there is room anyway.
  if (used_memory() + demand.bytes > maxmemory() || heap_.free_pages() < demand.pages) {
    credit_replaced(batch, kAllDatabases, needs.payer, needs.whole);
  }
  return needs;
}

void Keyspace::add_partition_needs(std::span<const Change> batch, Needs& needs) {
  NumberSet written;
  needs.bystanders = partitions_.all();
  for (const Change& change : batch) {
    const int partition = partitions_.of(change.key.database);
    needs.bystanders.remove(partition);
    if (change.kind == Change::kPut) written.add(partition);
  }
  for (const int partition : written) {
    const Databases databases = partitions_.databases(partition);
    const Demand share = measure(batch, databases);
    Need need{.growth = as_signed(share.bytes)};
    if (used_in_partition(partition) + share.bytes > limit_in_force(partition)) {
      credit_replaced(batch, databases, partition, need);
    }
    needs.partitions.push_back({partition, share.item_bytes, need});
  }
  if (written.empty()) return;
  needs.payer = std::ranges::max(needs.partitions, {}, &PartitionNeed::item_bytes).partition;
}

// Takes off `need` what the batch itself frees in these databases, and notes how that would change
// if the partition `evicting` made room for the batch first.
void Keyspace::credit_replaced(std::span<const Change> batch, Databases databases, int evicting,
                               Need& need) {
  const auto may_evict = [&](int database, int64_t deadline) {
    return partitions_.of(database) == evicting && policy_->may_evict(evicting, deadline);
  };
  std::vector<Ref> origins;
  for (const Change& change : batch) {
    const Key& key = change.key;
    if (const Key* origin = origin_of(change); origin && !is_outside(databases, *origin)) {
      origins.push_back(dict(origin->database).find(origin->bytes, origin->hash).item());
      if (!is_outside(databases, key)) need.growth += as_signed(change.revision->kept_bytes());
    }
    if (is_outside(databases, key)) continue;
    const Slot slot = dict(key.database).find(key.bytes, key.hash);
    if (!slot) continue;
    const bool is_evictable = may_evict(key.database, view(slot).deadline());
    if (change.kind == Change::kDeadline) {
      if (is_evictable && !may_evict(key.database, change.deadline)) {
        need.pinned += as_signed(item_charge(view(slot)));
      }
      continue;
    }
    replaced_.emplace_back(slot.item(), is_evictable);
    if (change.kind != Change::kPut || is_expired(view(slot))) continue;
    need.growth -= insert_charge(key.database);
    // If the old item is evicted first, every put of its key is an insert after all.
    if (is_evictable) need.evictable_credit += insert_charge(key.database);
  }
  std::ranges::sort(origins);
  std::ranges::sort(replaced_);
  replaced_.erase(std::unique(replaced_.begin(), replaced_.end()), replaced_.end());
  for (const auto& [item, is_evictable] : replaced_) {
    const int64_t charge = as_signed(item_charge(view(item)));
    need.growth -= charge;
    if (!is_evictable) continue;
    (std::ranges::binary_search(origins, item) ? need.pinned : need.evictable_credit) += charge;
  }
  replaced_.clear();
}

}  // namespace larder::store
