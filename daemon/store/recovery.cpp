// Taking over a segment, and auditing one. The dicts are the truth; the rest is rebuilt from them.
// Every start takes this path, not only a start after a kill, so it is well exercised.
#include <algorithm>
#include <bit>

#include "daemon/store/census.hpp"
#include "daemon/store/keyspace.hpp"

namespace larder::store {

using shm::kDatabases;

struct Keyspace::PendingStep {
  Step step;
  std::optional<int64_t> deadline;
  std::string key;
};

Result<std::unique_ptr<Keyspace>> Keyspace::open(shm::Header& segment, Backing& backing) {
  const bool has_pending_batch = peek(segment.pending_batch) != 0;
  std::unique_ptr<Keyspace> keyspace(new Keyspace(segment, backing));
  const Result<bool> has_trees = keyspace->recover();
  if (!has_trees) return has_trees.error();
  // A collection's old and new versions share parts, so finishing a batch frees only their heads.
  // A second walk finds the rest free.
  if (has_pending_batch && *has_trees) return open(segment, backing);
  return keyspace;
}

// Says whether it has met a large collection.
Result<bool> Keyspace::recover() {
  const Ref high_water = peek(segment_.high_water);
  if (peek(segment_.generation) % 2 == 0) return Error{"it has been retired"};
  if (high_water == 0 || high_water % shm::kRefsPerPage != 0 ||
      !shm::is_valid_order(peek(segment_.order))) {
    return Error{"its header is damaged"};
  }
  // The kill may have come before a version was bumped. This bump takes its place, and must come
  // before duplicate references to items are dropped.
  bump_generation(segment_);
  clear_tables(peek(segment_.pending_clears));

  Census census(high_water);
  std::array<Dict::Recovered, kDatabases> recovered;
  const Leeway leeway =
      peek(segment_.pending_batch) != 0 ? Leeway::kSharedParts : Leeway::kStaleCounts;
  bool has_trees = false;
  for (Dict& each : dicts_) {
    Dict::Recovered& found = recovered[each.table()];
    if (const auto damage = each.recover(census, leeway, found)) return Error{*damage};
    for (const Ref head : found.large_collections)
      trees_.note_head(view(head), hash_of(view(head)));
    has_trees |= !found.large_collections.empty();
  }
  Result<std::vector<PendingStep>> pending = claim_pending_batch(census);
  if (!pending) return pending.error();
  for (const PendingStep& each : *pending) has_trees |= shm::is_large(view(each.step.item));

  // From here on, what the dicts do not reach is reused.
  bump_generation(segment_);
  heap_.adopt(census);
  heap_.set_size_limit(segment_.capacity);
  for (Dict& each : dicts_) {
    if (!heap_.provide((each.bucket_count() + Expires::kBucketsPerPage - 1) /
                       Expires::kBucketsPerPage)) {
      return Error{"it has no room for its expires"};
    }
    each.finish_recovery(recovered[each.table()]);
    if (each.bucket_count() != 0) tables_in_use_.add(each.table());
  }
  if (const Result<> redone = redo_pending_batch(std::move(*pending)); !redone)
    return redone.error();
  return has_trees;
}

Result<std::vector<Keyspace::PendingStep>> Keyspace::claim_pending_batch(Census& census) {
  std::vector<PendingStep> pending;
  const Ref record = peek(segment_.pending_batch);
  if (record == 0) return pending;
  const Error damaged{"its unfinished batch is damaged"};
  if (!claim_item(heap_, census, record)) return damaged;
  const ItemView view = view_item(heap_, record);
  steps_.resize(view.value_size() / sizeof(Step));
  view.copy(0, steps_.size() * sizeof(Step), reinterpret_cast<char*>(steps_.data()));
  for (size_t i = 0; i < steps_.size(); ++i) {
    Step step = steps_[i];
    if (step.item == 0) continue;  // the first release lists the removal of an absent key
    std::optional<int64_t> deadline;
    if ((step.table & Step::kSetsDeadline) != 0) {
      if (++i == steps_.size() || !census.claimed(step.item)) return damaged;
      step.table ^= Step::kSetsDeadline;
      deadline = std::bit_cast<int64_t>(steps_[i]);
    }
    if (step.table >= kDatabases || dicts_[step.table].bucket_count() == 0) return damaged;
    if (!census.claimed(step.item) &&
        !(claim_item(heap_, census, step.item) &&
          claim_parts(heap_, census, this->view(step.item), Leeway::kSharedParts))) {
      return damaged;
    }
    pending.push_back({step, deadline, std::string(view_item(heap_, step.item).key(key_scratch_))});
  }
  return pending;
}

Result<> Keyspace::redo_pending_batch(std::vector<PendingStep> steps) {
  const Ref record = peek(segment_.pending_batch);
  if (record == 0) return {};

  // Only a key's last step counts: redoing an earlier one would show readers an older value again.
  std::ranges::reverse(steps);
  const auto name = [](const PendingStep& each) { return std::tie(each.step.table, each.key); };
  std::ranges::stable_sort(steps, {}, name);

  for (size_t i = 0; i < steps.size(); ++i) {
    const auto& [step, deadline, bytes] = steps[i];
    const bool superseded = i > 0 && name(steps[i - 1]) == name(steps[i]);
    if (!deadline && (superseded || step.is_removal)) retired_.push_back(step.item);
    if (superseded) continue;
    Dict& target = dicts_[step.table];
    const uint64_t hash = shm::hash_key(bytes, segment_.hash_seed);
    const Slot slot = target.find(bytes, hash);
    if (deadline) {
      if (slot) target.set_deadline(slot, *deadline);
    } else if (step.is_removal) {
      if (slot) retired_.push_back(target.remove(slot));
    } else if (!slot) {
      if (!heap_.provide(1)) return Error{"it has no room for its unfinished batch"};
      target.insert(hash, step.item);
    } else if (slot.item() != step.item) {
      retired_.push_back(target.replace(slot, step.item));
    }
  }
  publish(segment_.pending_batch, 0);

  retired_.push_back(record);
  std::ranges::sort(retired_);
  retired_.erase(std::unique(retired_.begin(), retired_.end()), retired_.end());
  for (const Ref item : retired_) free_item(heap_, item);
  retired_.clear();
  return {};
}

Result<> Keyspace::audit() {
  while (dismantle_some()) {
  }
  Census census(peek(segment_.high_water));
  uint64_t memory = 0;
  for (const Dict& each : dicts_) {
    if (const auto damage = each.audit(census)) return Error{*damage};
    memory += each.memory();
  }
  if (const auto damage = heap_.audit(census)) return Error{*damage};
  if (memory != heap_.used()) return Error{"the databases' memory does not add up to the heap's"};
  return {};
}

}  // namespace larder::store
