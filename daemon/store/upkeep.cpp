// Getting memory back, a little at a time: for a write that needs it, and in the background.
#include <algorithm>

#include "base/invariant.hpp"
#include "daemon/store/keyspace.hpp"

namespace larder::store {

// Frees a little of what nobody can read any more, under every policy. False if there is none.
bool Keyspace::collect_garbage() { return dismantle_some() || expire_some(tables_in_use_); }

bool Keyspace::expire_some(NumberSet tables) {
  for (const int table : tables) {
    Expires& expires = dicts_[table].expires();
    if (expires.size() == 0) continue;
    if (const auto due = expires.next_due(0, now_)) {
      expire_bucket(database_of(table), *due);
      return true;
    }
  }
  return false;
}

bool Keyspace::dismantle_some() {
  if (trees_.dismantle_some()) return true;
  if (flushed_.empty()) return false;
  if (!flushed_.back().dismantle_some(trees_)) flushed_.pop_back();
  return true;
}

bool Keyspace::shrink_some() {
  for (Dict& each : dicts_) {
    if (!each.wants_merge()) continue;
    const uint64_t charge = each.merge_charge();
    if (charge != 0 && !heap_.provide(1) && !free_a_page()) continue;
    const int partition = partitions_.of(database_of(each.table()));
    const bool is_full = used_in_partition(partition) + charge > limit_in_force(partition);
    if (charge != 0 && (is_full || used_memory() + charge > maxmemory())) {
      // One more victim is a small price for the pages that merging goes on to free.
      if ((is_full || partition == kSharedPartition) && policy_->evict_one(partition)) return true;
      continue;
    }
    each.merge();
    return true;
  }
  return false;
}

// Empties a page by moving its chunks. While removed collections remain to be freed, it frees
// some of those instead.
bool Keyspace::free_a_page() {
  if (trees_.dismantle_some()) return true;
  const std::vector<Ref> chunks = heap_.begin_evacuation();
  for (const Ref chunk : chunks) move_chunk(chunk);
  statistics_.moved_chunks += chunks.size();
  return !chunks.empty();
}

void Keyspace::move_chunk(Ref chunk) {
  // What a flushed dict holds is moved too: waiting for a page of it to empty could mean freeing
  // nearly all of it.
  const auto ask_its_dict = [&](const auto& move) {
    const bool has_owner = std::ranges::any_of(dicts_, move) || std::ranges::any_of(flushed_, move);
    LARDER_INVARIANT(has_owner);
  };
  if (heap_.class_of(chunk) == kOverflowClass) {
    return ask_its_dict([&](Dict& each) { return each.move_overflow(chunk); });
  }
  const ItemView item = view_item(heap_, chunk);
  const auto* piece = heap_.at<shm::Piece>(chunk);
  if (!item.chained() || piece->previous == 0) {
    if (item.type() >= Type::kNode) return move_part(chunk);
    const uint64_t hash = hash_of(item);
    return ask_its_dict([&](Dict& each) { return each.move_item(chunk, hash); });
  }
  const Ref copy = heap_.copy(chunk);
  publish(heap_.at<shm::Piece>(piece->previous)->next, copy);
  if (const Ref next = peek(piece->next)) heap_.at<shm::Piece>(next)->previous = copy;
  // A piece after the first knows its key's hash but not its database, so that bucket is bumped in
  // every database. A needless bump only makes a reader try again.
  trees_.for_each_owner(peek(piece->item.deadline), [&](uint64_t hash) {
    for (const Dict& each : dicts_) each.bump_home_of(hash);
    return false;
  });
  heap_.free(chunk);
}

void Keyspace::move_part(Ref part) {
  const bool has_owner = trees_.for_each_owner(view(part).deadline(), [&](uint64_t hash) {
    const auto move = [&](const Dict& each) {
      const Ref* field = nullptr;
      const Slot owner = each.find_remaining(
          hash, [&](Ref head) { return (field = trees_.field_for(view(head), part)) != nullptr; });
      if (!owner) return false;
      const Ref copy = heap_.copy(part);
      publish_ref(*field, copy);
      bump_version(each.bucket(owner.home));
      if (view(copy).chained()) {
        heap_.at<shm::Piece>(peek(heap_.at<shm::Piece>(copy)->next))->previous = copy;
      }
      heap_.free(part);
      trees_.note_move(part, copy);
      return true;
    };
    return std::ranges::any_of(dicts_, move) || std::ranges::any_of(flushed_, move);
  });
  LARDER_INVARIANT(has_owner);
}

bool Keyspace::evict_for_lowered_limit() {
  bool has_excess = false;
  for (const int partition : partitions_.is_divided() ? partitions_.all() : NumberSet()) {
    if (excess_in(partition) == 0) continue;
    if (expire_some(tables_in(partition)) || policy_->evict_one(partition)) return true;
    has_excess = true;
  }
  may_have_excess_ = has_excess;
  return used_memory() > maxmemory() && (collect_garbage() || policy_->evict_one(kSharedPartition));
}

bool Keyspace::step(const Budget& budget) {
  do {
    if (!dismantle_some() && !shrink_some() && !evict_for_lowered_limit()) {
      return may_have_work_ = false;
    }
  } while (!budget.spent());
  return may_have_work_ = true;
}

}  // namespace larder::store
