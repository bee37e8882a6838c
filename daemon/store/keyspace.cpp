// The commit path. room.cpp finds the memory for it, and recovery.cpp finishes it after a crash.
#include "daemon/store/keyspace.hpp"

#include <algorithm>
#include <bit>

#include "base/invariant.hpp"

namespace larder::store {

using shm::kDatabases;
using shm::kNoDeadline;

void format_segment(shm::Header& segment, uint64_t id, uint64_t capacity, uint64_t hash_seed) {
  segment.format = shm::kSegmentFormat;
  segment.id = id;
  segment.capacity = capacity;
  segment.hash_seed = hash_seed;
  segment.generation = 1;
  segment.order = shm::kInitialOrder;
  segment.high_water = shm::kRefsPerPage;
  segment.magic = shm::kSegmentMagic;
}

Keyspace::Keyspace(shm::Header& segment, Backing& backing)
    : segment_(segment), heap_(segment, backing) {
  for (int table = 0; table < kDatabases; ++table) dicts_.emplace_back(heap_, table);
}

int Keyspace::database_of(int table) const {
  int database = 0;
  while (table_of(database) != table) ++database;
  return database;
}

Slot Keyspace::find(const Key& key) {
  const Slot slot = dict(key.database).find(key.bytes, key.hash);
  if (!slot || !is_expired(view(slot))) return slot;
  remove(key.database, slot, Cause::kExpired);
  return {};
}

// All but the rare paths are inlined here, since calls would be a fifth of a small write's time.
[[gnu::flatten]] std::optional<Refusal> Keyspace::commit(std::span<Change> batch,
                                                         Reservation* reservation) {
  const std::optional<Refusal> refusal = reserve(batch, reservation);
  if (refusal) [[unlikely]] {
    if (std::ranges::count(batch, Change::kPut, &Change::kind) != 0) {
      count_refusal(batch, *refusal);
      return refusal;
    }
    ++statistics_.unrecorded_batches;
  }

  if (batch.size() == 1) [[likely]] {
    const Slot slot = find(batch[0].key);
    if (batch[0].revision != nullptr && batch[0].kind == Change::kPut &&
        batch[0].revision->has_lone_leaf()) [[unlikely]] {
      replace_leaf(batch[0], slot);
    } else {
      apply(batch[0], slot, stage(batch[0], slot, reservation));
    }
  } else if (!batch.empty()) {
    apply_together(batch, reservation, /*has_room_for_record=*/!refusal);
  }

  // The old items are freed only now, because a successor that finishes the batch reads their keys.
  if (inherited_.empty()) [[likely]] {
    for (const Ref item : retired_) trees_.release(item);
  } else {
    release_with_revisions(batch);
  }
  retired_.clear();
  statistics_.peak_memory = std::max(statistics_.peak_memory, used_memory());
  emit(batch);
  return std::nullopt;
}

void Keyspace::count_refusal(std::span<const Change> batch, Refusal refusal) {
  if (refusal == Refusal::kNotYet) return;
  Databases refused;
  for (const Change& change : batch) {
    const int database = change.key.database;
    // A key that is refused during a load is not counted, since the load raises the
    // limit and tries again.
    if (change.kind != Change::kPut || change.cause == Cause::kLoad) continue;
    if (!refusal.partition || refusal.partition == partitions_.of(database)) refused.add(database);
  }
  for (const int database : refused) ++statistics_.refused_in[database];
}

// A single change takes one atomic store. Several changes are first recorded in the segment, so
// that a successor can finish them if this daemon is killed part way.
void Keyspace::apply_together(std::span<Change> batch, Reservation* reservation,
                              bool has_room_for_record) {
  staged_.clear();
  steps_.clear();
  for (Change& change : batch) {
    const Ref item = staged_.emplace_back(
        stage(change, find(change.key), &change == &batch.back() ? reservation : nullptr));
    if (item == 0) continue;
    const auto table = static_cast<uint8_t>(table_of(change.key.database));
    steps_.push_back({item, table, change.kind == Change::kRemove});
    if (change.kind != Change::kDeadline) continue;
    steps_.back().table |= Step::kSetsDeadline;
    steps_.push_back(std::bit_cast<Step>(change.deadline));
  }
  LARDER_INVARIANT(peek(segment_.pending_batch) == 0);
  if (const std::span<const Step> steps = steps_; steps.size() > 1 && has_room_for_record) {
    retired_.push_back(build_item(
        heap_,
        {.key = {}, .value = {reinterpret_cast<const char*>(steps.data()), steps.size_bytes()}}));
    publish(segment_.pending_batch, retired_.back());
  }
  for (size_t i = 0; i < batch.size(); ++i) {
    const Key& key = batch[i].key;
    apply(batch[i], dict(key.database).find(key.bytes, key.hash), staged_[i]);
  }
  publish(segment_.pending_batch, 0);
}

Ref Keyspace::stage(Change& change, Slot slot, Reservation* reservation) {
  if (change.kind != Change::kPut) return slot ? slot.item() : 0;
  const ItemParts parts{change.key.bytes, change.value, change.key.hash, change.deadline};
  const Ref item = change.revision != nullptr ? build_revision(change, slot)
                   : reservation != nullptr && reservation->draft_.size != 0
                       ? build_chain(heap_, parts, reservation->take_draft())
                       : build_item(heap_, parts);
  count_write(change, slot, item);
  return item;
}

void Keyspace::count_write(Change& change, Slot slot, Ref item) {
  change.access = slot && !change.access ? policy_->on_overwrite(view(slot).access())
                                         : policy_->on_insert(change.key, change.access);
  store::set_access(heap_, item, *change.access);
}

// measure() has left the leaf unlinked, so this is all that the batch changes.
void Keyspace::replace_leaf(Change& change, Slot slot) {
  LARDER_INVARIANT(static_cast<bool>(slot));
  Revision& revision = *change.revision;
  dict(change.key.database).note_new_leaf(slot, revision.publish_lone_leaf(heap_, view(slot)));
  for (const Ref part : revision.replaced_parts()) free_item(heap_, part);
  count_write(change, slot, slot.item());
  change.existed = true;
}

Ref Keyspace::build_revision(const Change& change, Slot slot) {
  Revision& revision = *change.revision;
  if (revision.inherits_parts()) {
    const Key& origin = *revision.origin();
    if (!revision.continues(change.key))
      slot = dict(origin.database).find(origin.bytes, origin.hash);
    LARDER_INVARIANT(static_cast<bool>(slot));
    inherited_.push_back(slot.item());
  }
  const bool needs_id = revision.is_large() && !revision.inherits_parts();
  const Ref head = revision.build(heap_, change.key, change.deadline,
                                  needs_id ? trees_.new_id(change.key.hash) : 0);
  trees_.note_head(view(head), change.key.hash);
  return head;
}

void Keyspace::release_with_revisions(std::span<const Change> batch) {
  std::ranges::sort(inherited_);
  size_t heirs = 0;
  for (const Ref item : retired_) {
    const bool keeps_parts = std::ranges::binary_search(inherited_, item);
    heirs += static_cast<size_t>(keeps_parts);
    trees_.release(item, keeps_parts);
  }
  LARDER_INVARIANT(heirs == inherited_.size());
  inherited_.clear();
  for (const Change& change : batch) {
    if (change.kind != Change::kPut || change.revision == nullptr) continue;
    for (const Ref part : change.revision->replaced_parts()) free_item(heap_, part);
  }
}

void Keyspace::apply(Change& change, Slot slot, Ref item) {
  Dict& target = dict(change.key.database);
  change.existed = static_cast<bool>(slot);
  if (change.kind == Change::kRemove) {
    if (slot) retired_.push_back(target.remove(slot));
    may_have_work_ |= target.wants_merge();
  } else if (change.kind == Change::kDeadline) {
    if (slot) target.set_deadline(slot, change.deadline);
  } else if (slot) {
    retired_.push_back(target.replace(slot, item));
  } else {
    target.insert(change.key.hash, item);
  }
}

void Keyspace::remove(int database, Slot slot, Cause cause) {
  Dict& target = dict(database);
  const Ref item = target.remove(slot);
  may_have_work_ |= target.wants_merge();
  statistics_.expired += cause == Cause::kExpired;
  statistics_.evicted += cause == Cause::kEvicted;
  statistics_.evicted_in[database] += cause == Cause::kEvicted;
  const Change change{.kind = Change::kRemove,
                      .cause = cause,
                      .key = key(database, view_item(heap_, item).key(key_scratch_)),
                      .existed = true};
  emit({&change, 1});
  trees_.release(item);
}

void Keyspace::set_deadline(const Key& key, Slot slot, int64_t deadline) {
  dict(key.database).set_deadline(slot, deadline);
  const Change change{.kind = Change::kDeadline,
                      .cause = deadline == kNoDeadline ? Cause::kPersist : Cause::kExpire,
                      .key = key,
                      .deadline = deadline,
                      .existed = true};
  emit({&change, 1});
}

Keyspace::ExpiryCounts Keyspace::expire_bucket(int database, uint32_t home) {
  Dict& target = dict(database);
  ExpiryCounts counts{.seen = static_cast<uint32_t>(target.expires().tally(home).count)};
  target.prefetch_items_in(home);
  // A removal rearranges the chain, so each search starts afresh.
  for (;; ++counts.expired) {
    Slot due;
    target.for_each_in(home, [&](Slot slot) {
      if (is_expired(view(slot))) due = slot;
    });
    if (!due) break;
    remove(database, due, Cause::kExpired);
  }
  target.recount(home);
  return counts;
}

void Keyspace::clear(int database) {
  const Change change{.kind = Change::kClear,
                      .cause = Cause::kFlush,
                      .key = {database, {}},
                      .existed = dict(database).size() != 0};
  clear_tables(1U << table_of(database));
  emit({&change, 1});
}

void Keyspace::clear_all() {
  std::array<Change, kDatabases> changes;
  for (int database = 0; database < kDatabases; ++database) {
    changes[database] = {.kind = Change::kClear,
                         .cause = Cause::kFlush,
                         .key = {database, {}},
                         .existed = dict(database).size() != 0};
  }
  clear_tables((1U << kDatabases) - 1);
  emit(changes);
}

void Keyspace::clear_tables(uint32_t tables) {
  publish(segment_.pending_clears, tables);
  for (int table = 0; table < kDatabases; ++table) {
    if ((tables >> table & 1) == 0) continue;
    publish(segment_.bucket_counts[table], 0);
    if (dicts_[table].bucket_count() == 0) continue;
    flushed_.push_back(std::exchange(dicts_[table], Dict(heap_, table)));
    tables_in_use_.remove(table);
    may_have_work_ = true;
  }
  bump_generation(segment_);
  publish(segment_.pending_clears, 0);
}

void Keyspace::swap(int first, int second) {
  LARDER_INVARIANT(partitions_.of(first) == partitions_.of(second) || size() == 0);
  const uint64_t difference = table_of(first) ^ table_of(second);
  publish(segment_.order,
          peek(segment_.order) ^ (difference << (4 * first)) ^ (difference << (4 * second)));
  bump_generation(segment_);
  assign_tables();
  const Change change{.kind = Change::kSwap,
                      .cause = Cause::kSwap,
                      .key = {first, {}},
                      .other_database = second,
                      .existed = true};
  emit({&change, 1});
}

void Keyspace::reorder(uint64_t order) {
  for (int database = 0; database < kDatabases; ++database) {
    for (int other = database + 1; other < kDatabases; ++other) {
      if (table_of(other) == shm::table_of(order, database)) swap(database, other);
    }
  }
}

void Keyspace::emit(std::span<const Change> batch) {
  for (const Change& change : batch) {
    statistics_.changes += change.had_effect() && !holds_copies(change.key.database);
  }
  for (Listener* listener : listeners_) listener->on_commit(batch);
}

}  // namespace larder::store
