// Finding memory for a write, before it starts, as room_plan.hpp decides.
#include <algorithm>

#include "daemon/store/keyspace.hpp"

namespace larder::store {
namespace {

// What the first key of a database costs: a leaf, a page of buckets and a page of `expires`.
constexpr uint64_t kEmptyTableCharge = 3 * shm::kPageSize;

}  // namespace

std::optional<Refusal> Keyspace::reserve(std::span<const Change> batch, Reservation* reservation) {
  Demand demand = measure(batch);
  if (used_memory() + demand.bytes > maxmemory() || heap_.free_pages() < demand.pages ||
      demand.item_bytes > kLongBytes || !reservations_.empty() ||
      (partitions_.is_divided() && !fits_its_partition(batch, demand))) [[unlikely]] {
    const auto refusal = demand.has_revisions ? make_room_for_revisions(batch, demand, reservation)
                                              : make_room(batch, demand, reservation);
    if (refusal) return refusal;
  }
  for (const int table : demand.tables) dicts_[table].grow_for(demand.puts[table]);
  tables_in_use_.bits |= demand.tables.bits;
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
  const Ceilings ceilings = this->ceilings();
  if (reservation != nullptr) reservation->give_back();
  Needs needs = needs_of(batch, demand);
  if (const auto refusal = refuse_if_too_large(demand, needs)) return refusal;
  // Only a lone put or a rename has a draft. A rename's put becomes a removal if the key's deadline
  // passes while it waits.
  const bool may_draft = !batch.empty() && batch.size() <= 2 && batch.back().kind == Change::kPut;
  if (reservation != nullptr && !may_draft) reservation->drop_draft();
  const uint64_t draft_pages = reservation != nullptr ? reservation->draft_pages_.size() : 0;
  // A reservation can hold memory in one partition only, so a batch that spans several cannot wait.
  const bool may_wait = reservation != nullptr && !reservation->is_out_of_restarts() &&
                        !demand.tables.empty() && needs.partitions.size() <= 1;
  if (may_wait && demand.item_bytes > kLongBytes && !reservation->join_queue()) {
    return Refusal::kNotYet;
  }

  Slice slice(*this, may_wait ? reservation : nullptr, batch);
  Search outcome = Search::kFreedSome;
  // The batch is measured again after each round of eviction. That may have taken a key which the
  // batch overwrites, and whose memory it was counting on.
  for (;; demand = measure(batch), needs = needs_of(batch, demand)) {
    needs.whole.pages -= draft_pages;
    outcome = search_for_room(needs, ceilings, slice);
    if (outcome == Search::kFound || outcome == Search::kOutOfTime) break;
    if (outcome == Search::kFreedSome) continue;
    // Before refusing, take back the memory that waiting writes have gathered but not yet used.
    if (outcome == Search::kOverPartitionLimit) {
      if (take_back_reservation(NumberSet::only(needs.refusing_partition), needs)) continue;
      return Refusal(Refusal::kOverMaxmemory, needs.refusing_partition);
    }
    if (take_back_reservation(partitions_.all(), needs)) continue;
    return outcome == Search::kSegmentFull ? Refusal::kSegmentFull : Refusal::kOverMaxmemory;
  }
  if (!may_wait) return std::nullopt;

  reservation->unmet_ = std::move(needs);
  const Change& last = batch.back();
  const bool ready =
      outcome == Search::kFound &&
      (!may_draft || reservation->extend_draft({last.key.bytes, last.value, last.key.hash}));
  if (!ready) reservation->hold(ceilings);
  if (outcome == Search::kFound) reservation->unmet_.reset();
  return ready ? std::nullopt : std::optional<Refusal>(Refusal::kNotYet);
}

std::optional<Refusal> Keyspace::refuse_if_too_large(const Demand& demand,
                                                     const Needs& needs) const {
  for (const PartitionNeed& each : needs.partitions) {
    if (each.item_bytes + kEmptyTableCharge > partitions_.limit(each.partition)) {
      return Refusal(Refusal::kTooLarge, each.partition);
    }
  }
  if (demand.tables.empty() || demand.item_bytes + kEmptyTableCharge <= maxmemory()) return {};
  return Refusal::kTooLarge;
}

// Frees memory that the latest waiting write to one of these partitions has gathered.
bool Keyspace::take_back_reservation(NumberSet partitions, const Needs& needs) {
  const auto latest =
      std::find_if(reservations_.rbegin(), reservations_.rend(),
                   [&](Reservation* each) { return partitions.has(each->partition_); });
  if (latest == reservations_.rend()) return false;
  Reservation& waiting = **latest;
  // A write that restarts too often holds the loop, so one partition's traffic must not restart
  // another's writes for the sake of a few pages.
  if (waiting.partition_ == needs.payer || !waiting.release_pages_until(needs.whole.pages)) {
    waiting.restart();
  }
  return true;
}

Keyspace::Search Keyspace::search_for_room(Needs& needs, const Ceilings& ceilings, Slice& slice) {
  const Need& need = needs.whole;
  // Nothing is evicted until it is known that every limit can be met.
  const Search foreseen = search_partitions(needs, ceilings, /*may_evict=*/false, slice);
  if (foreseen != Search::kFound) return foreseen;
  // The segment grows by a huge page at a time, which the kernel can take milliseconds to supply.
  while (heap_.free_pages() < need.pages && heap_.provide(heap_.free_pages() + 1)) {
    if (heap_.free_pages() < need.pages && slice.can_end()) return Search::kOutOfTime;
  }
  const MemoryState memory = memory_state(needs, ceilings);
  const RoomPlan plan = RoomPlan::make(need, memory);
  const auto has_freed_some = [&] { return as_signed(used_memory()) != memory.used; };
  while (plan.is_short(as_signed(used_memory()), as_signed(heap_.used())) && collect_garbage()) {
    if (slice.ends_after_unit()) return Search::kOutOfTime;
  }
  if (has_freed_some()) return Search::kFreedSome;
  if (plan.remedy == RoomPlan::Remedy::kRefuseOverMaxmemory) return Search::kOverMaxmemory;
  if (plan.remedy == RoomPlan::Remedy::kRefuseSegmentFull) return Search::kSegmentFull;

  const Search in_partitions = search_partitions(needs, ceilings, /*may_evict=*/true, slice);
  if (in_partitions != Search::kFound) return in_partitions;
  if (plan.remedy == RoomPlan::Remedy::kCompact) return compact(needs, /*may_evict=*/false, slice);
  while (as_signed(used_memory()) > plan.most_used) {
    if (!evict_for_whole(needs, slice)) return Search::kOverMaxmemory;
    if (slice.ends_after_unit()) return Search::kOutOfTime;
  }
  if (has_freed_some()) return Search::kFreedSome;
  const Search compacted = compact(needs, /*may_evict=*/true, slice);
  return compacted == Search::kFound && has_freed_some() ? Search::kFreedSome : compacted;
}

// Brings each partition that the batch puts keys in down to what its limit allows. Unless it may
// evict, it only removes expired keys, and kFound then means that eviction could do the rest.
Keyspace::Search Keyspace::search_partitions(Needs& needs, const Ceilings& ceilings, bool may_evict,
                                             Slice& slice) {
  for (const PartitionNeed& each : needs.partitions) {
    const int partition = each.partition;
    const auto used = [&] { return as_signed(used_in_partition(partition)); };
    const MemoryState memory{.maxmemory = as_signed(limit_in_force(partition)),
                             .ceiling = ceilings.partitions[partition],
                             .used = used(),
                             .evictable = as_signed(evictable_in(partition))};
    const RoomPlan plan = RoomPlan::make(each.need, memory);
    if (memory.used <= plan.most_used) continue;
    needs.refusing_partition = partition;
    while (used() > plan.most_used && expire_some(tables_in(partition))) {
      if (slice.ends_after_unit()) return Search::kOutOfTime;
    }
    if (used() != memory.used) return Search::kFreedSome;
    if (plan.remedy != RoomPlan::Remedy::kEvict) return Search::kOverPartitionLimit;
    if (!may_evict) continue;
    while (used() > plan.most_used) {
      if (!slice.evict_one(partition)) return Search::kOverPartitionLimit;
      if (slice.ends_after_unit()) return Search::kOutOfTime;
    }
    return Search::kFreedSome;
  }
  return Search::kFound;
}

MemoryState Keyspace::memory_state(const Needs& needs, const Ceilings& ceilings) const {
  uint64_t evictable = evictable_in(needs.payer);
  // Each of the others gives up only what its own limit asks of it.
  for (const auto& [partition, item_bytes, need] : needs.partitions) {
    if (partition == needs.payer) continue;
    const int64_t over =
        as_signed(used_in_partition(partition)) + need.growth - ceilings.partitions[partition];
    evictable += std::clamp<int64_t>(over, 0, as_signed(evictable_in(partition)));
  }
  for (const int partition : needs.bystanders) {
    if (const uint64_t excess = excess_in(partition)) {
      evictable += std::min(excess, evictable_in(partition));
    }
  }
  // Counting the classes takes long, and matters only if pages are short.
  const uint64_t part_full = heap_.free_pages() < needs.whole.pages ? heap_.classes_in_use() : 0;
  return {
      .maxmemory = as_signed(maxmemory()),
      .ceiling = ceilings.whole,
      .used = as_signed(used_memory()),
      .heap_used = as_signed(heap_.used()),
      .reserved = as_signed(reserved_bytes_),
      .evictable = as_signed(evictable),
      .free_pages = heap_.free_pages(),
      .fillable_pages = as_signed(heap_.pages() - 1 - heap_.held_pages()) - as_signed(part_full),
      .at_size_limit = segment_size() >= segment_size_for(maxmemory()),
      .evicts_for_full_tmpfs = evicts_for_full_tmpfs_};
}

// A write that fits its partition can still find the whole short, because of what another
// partition holds: keys above a limit that was lowered, or pages for a long write. That partition
// then gives way, so that the write's own loses no key for it.
bool Keyspace::evict_for_whole(const Needs& needs, Slice& slice) {
  for (const int partition : needs.bystanders) {
    if (excess_in(partition) != 0 && policy_->evict_one(partition)) return true;
  }
  NumberSet others = partitions_.all();
  others.remove(needs.payer);
  return take_back_reservation(others, needs) || slice.evict_one(needs.payer);
}

// Page by page, since a reservation can hold on to whole pages but not to gaps.
Keyspace::Search Keyspace::compact(const Needs& needs, bool may_evict, Slice& slice) {
  const uint64_t pages = needs.whole.pages;
  while (heap_.free_pages() < pages) {
    const bool freed = free_a_page();
    if (!freed && !may_evict) return Search::kSegmentFull;
    if (!freed && !evict_for_whole(needs, slice)) return Search::kOverMaxmemory;
    if (heap_.free_pages() < pages && (freed ? slice.ends_after_step() : slice.ends_after_unit())) {
      return Search::kOutOfTime;
    }
  }
  return Search::kFound;
}

}  // namespace larder::store
