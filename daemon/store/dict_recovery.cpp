// Recovering a dict, and auditing one. Clients' writes wait for recovery, which costs a cache miss
// or two for each key. So it prefetches well ahead, and several threads share a large table.
#include <algorithm>
#include <future>

#include "daemon/store/census.hpp"
#include "daemon/store/dict.hpp"

namespace larder::store {
namespace {

constexpr uint32_t kPrefetchDistance = 8;
constexpr size_t kSlotsAtOnce = 128;
// This does not depend on the number of cores, since on a busy host each thread gets only a share
// of a core anyway.
constexpr uint32_t kMaxThreads = 8;
constexpr uint32_t kBucketsPerRange = 1 << 13;

// A bit for each slot that has a tag, a reference or both.
uint32_t nonempty_slots(const Bucket& bucket) {
  uint32_t slots = used_slots(bucket);
  for (uint32_t index = 0; index < Bucket::kSlots; ++index) {
    slots |= static_cast<uint32_t>(peek(bucket.items[index]) != 0) << index;
  }
  return slots;
}

}  // namespace

// What one thread has found in its share of the buckets. The threads change no bucket.
struct Dict::Findings {
  Leeway leeway = Leeway::kNone;
  std::vector<Ref> large_collections;
  uint64_t keys = 0;
  uint64_t item_bytes = 0;
  uint64_t volatile_bytes = 0;
  uint64_t overflow_buckets = 0;
  __int128_t deadline_sum = 0;
  // A kill can leave a tag without its reference, or a second reference to an item that was moving.
  std::vector<Slot> leftovers;
  std::vector<uint32_t> homes_with_gaps;
  std::optional<const char*> damage;
};

bool Dict::claim_chain(Census& census, uint32_t home) const {
  for (const Bucket* link = &bucket(home); peek(link->overflow) != 0; link = overflow_of(*link)) {
    if (!census.claim_chunk(peek(link->overflow), kOverflowClass)) return false;
    if (peek(overflow_of(*link)->version) != home) return false;
  }
  return true;
}

std::optional<const char*> Dict::recover(Census& census, Leeway leeway, Recovered& recovered) {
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

  recovered.tallies.resize(count_);
  std::atomic<uint32_t> next_home = 0;
  const auto examine_ranges = [&] {
    Findings found;
    found.leeway = leeway;
    for (uint32_t begin = 0;
         !found.damage && (begin = next_home.fetch_add(kBucketsPerRange)) < count_;) {
      examine(census, recovered.tallies, begin, std::min(begin + kBucketsPerRange, count_), found);
    }
    return found;
  };
  std::vector<std::future<Findings>> parts;
  parts.push_back(std::async(std::launch::deferred, examine_ranges));
  while (parts.size() < std::min(count_ / kBucketsPerRange, kMaxThreads)) {
    // If no thread can be started, the existing threads do its share.
    parts.push_back(std::async(std::launch::async | std::launch::deferred, examine_ranges));
  }
  std::vector<Slot> leftovers;
  for (std::future<Findings>& part : parts) {
    const Findings found = part.get();
    if (found.damage) return found.damage;
    size_ += found.keys;
    item_bytes_ += found.item_bytes;
    volatile_bytes_ += found.volatile_bytes;
    overflow_buckets_ += found.overflow_buckets;
    expires_.count_deadlines(found.deadline_sum);
    leftovers.insert(leftovers.end(), found.leftovers.begin(), found.leftovers.end());
    std::ranges::copy(found.homes_with_gaps, std::back_inserter(recovered.homes_with_gaps));
    std::ranges::copy(found.large_collections, std::back_inserter(recovered.large_collections));
  }

  // Leftovers are dropped only once every thread has finished, because finding an item's other
  // reference may follow a chain in another thread's range.
  for (const Slot slot : leftovers) {
    if (slot.item() != 0 && !find_item(slot.item())) return "a key is in the wrong bucket";
    drop_reference(slot);
    recovered.homes_with_gaps.push_back(slot.home);
  }
  return std::nullopt;
}

Slot Dict::find_item(Ref item) const {
  return find_if(hash_of_item(*heap_, view_item(*heap_, item)),
                 [&](Ref other) { return other == item; });
}

[[gnu::flatten]] void Dict::examine(Census& census, std::vector<Expires::Tally>& tallies,
                                    uint32_t begin, uint32_t end, Findings& found) const {
  std::vector<Slot> slots;
  for (uint32_t home = begin; home < end && !found.damage;) {
    slots.clear();
    for (; home < end && slots.size() < kSlotsAtOnce; ++home) {
      if (home + kPrefetchDistance < end) {
        __builtin_prefetch(heap_->at<char>(peek(bucket(home + kPrefetchDistance).overflow)));
      }
      if (!claim_chain(census, home)) {
        found.damage = "an overflow chain is damaged";
        return;
      }
      for (Bucket* link = &bucket(home); link != nullptr; link = overflow_of(*link)) {
        found.overflow_buckets += link != &bucket(home);
        if (const Bucket* next = overflow_of(*link);
            next != nullptr && (shm::slots_tagged(*link, 0) != 0 || used_slots(*next) == 0)) {
          found.homes_with_gaps.push_back(home);
        }
        for (uint32_t left = nonempty_slots(*link); left != 0; left &= left - 1) {
          slots.push_back({link, static_cast<uint32_t>(std::countr_zero(left)), home});
        }
      }
    }
    // The prefetches have loops of their own: each waits for a walk of the page tables, and the
    // processor overlaps only walks whose instructions lie close together.
    for (const Slot slot : slots) prefetch_item(*heap_, slot.item());
    for (const Slot slot : slots) census.prefetch(slot.item());
    for (auto slot = slots.begin(); slot != slots.end() && !found.damage; ++slot) {
      found.damage = examine_slot(census, *slot, tallies[slot->home], found);
    }
  }
}

std::optional<const char*> Dict::examine_slot(Census& census, Slot slot, Expires::Tally& tally,
                                              Findings& found) const {
  const auto left_over = [&] {
    found.leftovers.push_back(slot);
    return std::nullopt;
  };
  if (slot.item() == 0) return left_over();
  if (!census.in_heap(slot.item())) return "a reference points outside the heap";
  const ItemView item = view_item(*heap_, slot.item());
  const uint64_t hash = hash_of_item(*heap_, item);
  if (peek(slot.bucket->tags[slot.index]) != shm::tag_of(hash))
    return "a key does not match its tag";
  // If an item has two references, keep the one that a reader would find.
  if (shm::home_of(hash, count_) != slot.home) return left_over();
  if (!claim_item(*heap_, census, slot.item())) {
    const Slot first = find_item(slot.item());
    if (first.bucket != slot.bucket || first.index != slot.index) return left_over();
    return "an item is damaged or overlaps another";
  }
  if (item.type() != Type::kString) [[unlikely]] {
    if (!claim_parts(*heap_, census, item, found.leeway)) return "a collection is damaged";
    if (shm::is_large(item)) found.large_collections.push_back(slot.item());
  }
  ++found.keys;
  found.item_bytes += item_charge(item);
  if (item.deadline() != shm::kNoDeadline) {
    found.volatile_bytes += item_charge(item);
    found.deadline_sum += item.deadline();
    tally.add(item.deadline());
  }
  return std::nullopt;
}

void Dict::finish_recovery(const Recovered& recovered) {
  expires_.resize(count_);
  for (uint32_t home = 0; home < count_; ++home) expires_.assign(home, recovered.tallies[home]);
  for (const uint32_t home : recovered.homes_with_gaps) close_gaps(home);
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
      if (!claim_parts(*heap_, census, item, Leeway::kNone) || !is_in_order(*heap_, item)) {
        damage = "a collection is damaged";
        return;
      }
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

}  // namespace larder::store
