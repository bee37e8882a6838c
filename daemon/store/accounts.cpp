// The limits on memory, and how much of each is in use.
#include <algorithm>

#include "daemon/store/keyspace.hpp"

namespace larder::store {

void Keyspace::set_partitions(const Partitions& partitions) {
  // What these writes have gathered is counted in partitions that may be about to go.
  while (partitions.all() != partitions_.all() && !reservations_.empty()) {
    reservations_.back()->restart();
  }
  partitions_ = partitions;
  assign_tables();
  heap_.set_size_limit(segment_size_for(maxmemory()));
  may_have_work_ = true;
  may_have_excess_ = true;
}

void Keyspace::set_maxmemory(uint64_t bytes) {
  Partitions changed = partitions_;
  changed.set_maxmemory(bytes);
  set_partitions(changed);
}

void Keyspace::assign_tables() {
  tables_of_partitions_ = {};
  for (const int database : kAllDatabases) {
    tables_of_partitions_[partitions_.of(database)].add(table_of(database));
  }
}

uint64_t Keyspace::size() const {
  uint64_t keys = 0;
  for (const int table : tables_in_use_) keys += dicts_[table].size();
  return keys;
}

uint64_t Keyspace::keys_in_partition(int partition) const {
  uint64_t keys = 0;
  for (const int table : tables_in(partition)) keys += dicts_[table].size();
  return keys;
}

uint64_t Keyspace::policy_memory() const {
  uint64_t bytes = 0;
  for (const int partition : partitions_.all()) {
    bytes += policy_->bytes_per_key(partition) * keys_in_partition(partition);
  }
  return bytes;
}

uint64_t Keyspace::used_memory(int database) const {
  const Dict& keys = dict(database);
  return keys.memory() + policy_->bytes_per_key(partitions_.of(database)) * keys.size();
}

uint64_t Keyspace::used_in_partition(int partition) const {
  uint64_t bytes = reserved_in_[partition];
  for (const int table : tables_in(partition)) {
    bytes += dicts_[table].memory() + policy_->bytes_per_key(partition) * dicts_[table].size();
  }
  return bytes;
}

uint64_t Keyspace::limit_in_force(int partition) const {
  uint64_t limit = partitions_.limit(partition);
  if (partition != kSharedPartition || !may_have_excess_) return limit;
  for (const int other : partitions_.all()) {
    if (other == kSharedPartition) continue;
    const uint64_t kept = used_in_partition(other) - evictable_in(other);
    limit -= std::min(kept - std::min(partitions_.limit(other), kept), limit);
  }
  return limit;
}

uint64_t Keyspace::excess_in(int partition) const {
  const uint64_t used = used_in_partition(partition);
  return used - std::min(limit_in_force(partition), used);
}

uint64_t Keyspace::evictable_in(int partition) const {
  const Policy::Scope scope = policy_->scope(partition);
  if (scope == Policy::Scope::kNothing) return 0;
  uint64_t bytes = 0;
  for (const int table : tables_in(partition)) {
    const Dict& each = dicts_[table];
    bytes += scope == Policy::Scope::kAllKeys
                 ? each.item_bytes() + policy_->bytes_per_key(partition) * each.size()
                 : each.volatile_bytes();
  }
  return bytes;
}

Ceilings Keyspace::ceilings() const {
  Ceilings ceilings;
  ceilings.whole = as_signed(std::max(maxmemory(), used_memory()));
  if (!partitions_.is_divided()) return ceilings;
  for (const int partition : partitions_.all()) {
    ceilings.partitions[partition] =
        as_signed(std::max(limit_in_force(partition), used_in_partition(partition)));
  }
  return ceilings;
}

}  // namespace larder::store
