// Taking over a segment, and auditing one. The dicts are the truth; the rest is rebuilt from them.
// Every start takes this path, so it is as well worn as any other.
#include <algorithm>
#include <cstring>

#include "daemon/store/census.hpp"
#include "daemon/store/keyspace.hpp"

namespace larder::store {
namespace {

using shm::kDatabases;

constexpr uint32_t kPrefetchDistance = 4;

}  // namespace

// ---- One dict ----

bool Dict::claim_chain(Census& census, uint32_t home) const {
  for (const Bucket* link = &bucket(home); peek(link->overflow) != 0; link = overflow_of(*link)) {
    if (!census.claim_chunk(peek(link->overflow), kOverflowClass)) return false;
    if (peek(overflow_of(*link)->version) != home) return false;
  }
  return true;
}

std::optional<const char*> Dict::recover(Census& census, std::vector<Expires::Tally>& tallies) {
  const shm::Header& segment = heap_->segment();
  count_ = peek(segment.bucket_counts[table_]);
  if (count_ > shm::kMaxBuckets) return "a table has too many buckets";
  for (uint32_t first = 0; first < count_; first += shm::kBucketsPerPage) {
    if (first % shm::kBucketsPerLeaf == 0) {
      leaves_.push_back(peek(segment.leaves[table_][leaves_.size()]));
      if (!census.claim_page(leaves_.back())) return "a table's directory is damaged";
    }
    const auto* leaf = heap_->at<std::atomic<Ref>>(leaves_.back());
    pages_.push_back(peek(leaf[pages_.size() % shm::kPagesPerLeaf]));
    if (!census.claim_page(pages_.back())) return "a table's directory is damaged";
  }
  // A split or a merge that was cut short leaves references in the bucket past the end.
  if (count_ % shm::kBucketsPerPage != 0) {
    Bucket& past = bucket(count_);
    publish(past.overflow, 0);
    for (uint32_t index = 0; index < Bucket::kSlots; ++index)
      drop_reference({&past, index, count_});
  }

  // All the chains first: looking for a second reference follows another home's.
  for (uint32_t home = 0; home < count_; ++home) {
    if (!claim_chain(census, home)) return "an overflow chain is damaged";
  }
  tallies.resize(count_);
  for (uint32_t home = 0; home < count_; ++home) {
    if (home + kPrefetchDistance < count_) {
      for (const auto& item : bucket(home + kPrefetchDistance).items) {
        prefetch_item(*heap_, peek(item));
      }
    }
    if (const auto damage = recover_chain(census, home, tallies[home])) return damage;
  }
  return std::nullopt;
}

std::optional<const char*> Dict::recover_chain(Census& census, uint32_t home,
                                               Expires::Tally& tally) {
  for (Bucket* link = &bucket(home); link != nullptr; link = overflow_of(*link)) {
    for (uint32_t index = 0; index < Bucket::kSlots; ++index) {
      const Slot slot{link, index, home};
      if (slot.item() == 0) {
        if (peek(link->tags[index]) != 0) drop_reference(slot);
        continue;
      }
      if (!census.in_heap(slot.item())) return "a reference points outside the heap";
      const ItemView item = view_item(*heap_, slot.item());
      const uint64_t hash = hash_of_item(*heap_, item);
      if (peek(link->tags[index]) != shm::tag_of(hash)) return "a key does not match its tag";
      // A move that was cut short leaves a second reference. The one that a reader finds stays.
      const Slot first = find_if(hash, [&](Ref other) { return other == slot.item(); });
      if (!first) return "a key is in the wrong bucket";
      if (first.bucket != link || first.index != index) {
        drop_reference(slot);
        continue;
      }
      if (!claim_item(*heap_, census, slot.item())) return "an item is damaged or overlaps another";
      ++size_;
      account(item, +1);
      tally.add(item.deadline());
      if (item.deadline() != shm::kNoDeadline) expires_.count_deadline(item.deadline());
    }
  }
  return std::nullopt;
}

void Dict::recover_expires(const std::vector<Expires::Tally>& tallies) {
  expires_.resize(count_);
  for (uint32_t home = 0; home < count_; ++home) {
    expires_.assign(home, tallies[home]);
    close_gaps(home);
  }
}

std::optional<const char*> Dict::audit(Census& census) const {
  if (count_ != peek(heap_->segment().bucket_counts[table_])) return "a bucket count is stale";
  for (const auto* pages : {&leaves_, &pages_, &expires_.pages()}) {
    if (!std::ranges::all_of(*pages, [&](Ref page) { return census.claim_page(page); })) {
      return "a table's page is in use twice";
    }
  }
  Dict counted(*heap_, table_);
  std::optional<const char*> damage;
  std::string scratch;
  for (uint32_t home = 0; home < count_ && !damage; ++home) {
    if (!claim_chain(census, home)) return "an overflow chain is damaged";
    Expires::Tally tally;
    for_each_in(home, [&](Slot slot) {
      if (!claim_item(*heap_, census, slot.item())) {
        damage = "an item is damaged or overlaps another";
        return;
      }
      const ItemView item = view_item(*heap_, slot.item());
      const Slot found = find(item.key(scratch), hash_of_item(*heap_, item));
      if (!found || found.item() != slot.item()) damage = "a key cannot be found, or stands twice";
      ++counted.size_;
      counted.account(item, +1);
      tally.add(item.deadline());
    });
    const Expires::Tally kept = expires_.tally(home);
    if (kept.count != tally.count || kept.earliest > tally.earliest) damage = "expires is wrong";
  }
  if (damage) return damage;
  if (!expires_.summaries_hold()) return "a summary of expires is wrong";
  if (counted.size_ != size_ || counted.item_bytes_ != item_bytes_ ||
      counted.volatile_bytes_ != volatile_bytes_) {
    return "a dict's totals are wrong";
  }
  return std::nullopt;
}

// ---- The whole keyspace ----

Result<std::unique_ptr<Keyspace>> Keyspace::open(shm::Header& segment, Backing& backing) {
  std::unique_ptr<Keyspace> keyspace(new Keyspace(segment, backing));
  if (const Result<> recovered = keyspace->recover(); !recovered) return recovered.error();
  return keyspace;
}

Result<> Keyspace::recover() {
  const Ref high_water = peek(segment_.high_water);
  if (peek(segment_.generation) % 2 == 0) return Error{"it has been retired"};
  if (high_water == 0 || high_water % shm::kRefsPerPage != 0 ||
      !shm::is_valid_order(peek(segment_.order))) {
    return Error{"its header is damaged"};
  }
  // Stands in for a bump that the kill cut off, before second references are dropped.
  bump_generation(segment_);
  clear_tables(peek(segment_.pending_clears));

  Census census(high_water);
  std::array<std::vector<Expires::Tally>, kDatabases> tallies;
  for (Dict& each : dicts_) {
    if (const auto damage = each.recover(census, tallies[each.table()])) return Error{*damage};
  }
  if (Result<> claimed = claim_pending_batch(census); !claimed) return claimed;

  // From here on, what the dicts do not reach is reused.
  bump_generation(segment_);
  heap_.adopt(census);
  heap_.set_size_limit(segment_.capacity);
  for (Dict& each : dicts_) {
    if (!heap_.provide((each.bucket_count() + Expires::kBucketsPerPage - 1) /
                       Expires::kBucketsPerPage)) {
      return Error{"it has no room for its expires"};
    }
    each.recover_expires(tallies[each.table()]);
  }
  return redo_pending_batch();
}

Result<> Keyspace::claim_pending_batch(Census& census) {
  const Ref record = peek(segment_.pending_batch);
  if (record == 0) return {};
  const Error damaged{"its unfinished batch is damaged"};
  if (!claim_item(heap_, census, record)) return damaged;
  const ItemView view = view_item(heap_, record);
  steps_.resize(view.value_size() / sizeof(Step));
  view.copy(0, steps_.size() * sizeof(Step), reinterpret_cast<char*>(steps_.data()));
  std::erase_if(steps_, [](const Step& step) { return step.item == 0; });
  for (const Step& step : steps_) {
    if (step.table >= kDatabases || dicts_[step.table].bucket_count() == 0) return damaged;
    if (!census.claimed(step.item) && !claim_item(heap_, census, step.item)) return damaged;
  }
  return {};
}

Result<> Keyspace::redo_pending_batch() {
  const Ref record = peek(segment_.pending_batch);
  if (record == 0) return {};

  // Only a key's last step counts: redoing an earlier one would show readers an older value again.
  struct Named {
    Step step;
    std::string key;
  };
  std::vector<Named> last_steps;
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    last_steps.push_back({*step, std::string(view_item(heap_, step->item).key(key_scratch_))});
  }
  const auto name = [](const Named& each) { return std::tie(each.step.table, each.key); };
  std::ranges::stable_sort(last_steps, {}, name);

  for (size_t i = 0; i < last_steps.size(); ++i) {
    const auto& [step, bytes] = last_steps[i];
    const bool superseded = i > 0 && name(last_steps[i - 1]) == name(last_steps[i]);
    if (superseded || step.is_removal) retired_.push_back(step.item);
    if (superseded) continue;
    Dict& target = dicts_[step.table];
    const uint64_t hash = shm::hash_key(bytes, segment_.hash_seed);
    const Slot slot = target.find(bytes, hash);
    if (step.is_removal) {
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
  for (const Dict& each : dicts_) {
    if (const auto damage = each.audit(census)) return Error{*damage};
  }
  if (const auto damage = heap_.audit(census)) return Error{*damage};
  return {};
}

}  // namespace larder::store
