// The reader's half of the protocol; daemon/store/dict.cpp is the writer's.
//
// The writer changes a reference, bumps the home bucket's version, and only then reuses what the
// reference led to. So a reader that finds the version and the generation unchanged after its copy
// has copied a whole item. Until then it may be looking at garbage, and trusts nothing it reads.
// There is no locked state, so a dead writer blocks nobody.
#pragma once

#include <atomic>
#include <string_view>

#include "shm/hashing.hpp"
#include "shm/item_view.hpp"
#include "shm/segment.hpp"

namespace larder::shm {

// Real chains have one or two buckets. A longer one than this is garbage.
inline constexpr int kMaxChainLength = 1024;

// One attempt to look at one home bucket and its overflow.
class BucketVisit {
 public:
  explicit BucketVisit(const Header& segment)
      : segment_(segment),
        // Acquire: pairs with bump_generation(); what follows is no older than this generation.
        generation_(segment.generation.load(std::memory_order_acquire)),
        // Acquire: pairs with Heap::grow(), which has backed the memory below it.
        high_water_(segment.high_water.load(std::memory_order_acquire)) {}

  // Acquire: pairs with Keyspace::swap().
  uint64_t order() const { return segment_.order.load(std::memory_order_acquire); }

  // Finds the home bucket of `hash` without reading it, so that the caller can prefetch it. Returns
  // null if there is no such bucket.
  const Bucket* locate(int table, uint64_t hash) {
    count_source_ = &segment_.bucket_counts[table];
    // Acquire: pairs with Dict::publish_count(), which follows the new bucket and the path to it.
    count_ = count_source_->load(std::memory_order_acquire);
    if (count_ == 0) [[unlikely]] {
      return home_ = nullptr;
    }
    const uint32_t index = home_of(hash, count_);
    const Ref leaf =
        segment_.leaves[table][index / kBucketsPerLeaf].load(std::memory_order_relaxed);
    if (!in_bounds(leaf)) return home_ = nullptr;
    const Ref page =
        at<std::atomic<Ref>>(segment_, leaf)[index / kBucketsPerPage % kPagesPerLeaf].load(
            std::memory_order_relaxed);
    if (!in_bounds(page)) return home_ = nullptr;
    return home_ = at<Bucket>(segment_, page) + index % kBucketsPerPage;
  }

  // Calls visit(item) for the slots that choose(bucket) gives, until it returns true.
  template <class Choose, class Visit>
  bool search(Choose choose, Visit visit) {
    if (home_ == nullptr) return false;
    // Acquire: pairs with bump_version(); the references read below are no older than this version.
    version_ = home_->version.load(std::memory_order_acquire);
    const Bucket* bucket = home_;
    for (int length = 0; length < kMaxChainLength; ++length) {
      for (uint32_t slots = choose(*bucket); slots != 0; slots &= slots - 1) {
        // Acquire: pairs with publish() of the reference, which follows the item's bytes.
        const Ref ref = bucket->items[std::countr_zero(slots)].load(std::memory_order_acquire);
        // Prefetch the item's later cache lines, whose loads would otherwise wait for the sizes
        // in its first line.
        __builtin_prefetch(at<char>(segment_, ref) + 64);
        __builtin_prefetch(at<char>(segment_, ref) + 112);
        if (ref != 0 && in_bounds(ref) && visit(view(ref))) return true;
      }
      // Acquire: pairs with publish() of the link, which follows the overflow bucket's contents.
      const Ref next = bucket->overflow.load(std::memory_order_acquire);
      if (next == 0 || !in_bounds(next)) return false;
      bucket = at<Bucket>(segment_, next);
    }
    broken_ = true;
    return false;
  }

  // Whether the items seen were whole, and current at some time during the visit.
  bool saw_whole_items() const {
    // Acquire: pairs with the fences in bump_version() and bump_generation(). If anything read
    // above came from a reuse, the loads below see the bump that preceded it.
    std::atomic_thread_fence(std::memory_order_acquire);
    return !broken_ &&
           (home_ == nullptr || home_->version.load(std::memory_order_relaxed) == version_) &&
           segment_.generation.load(std::memory_order_relaxed) == (generation_ | 1);
  }

  // As saw_whole_items(), and also that no key with this hash has moved to another home bucket
  // during the visit. Only then can a miss be trusted.
  bool saw_every_item(uint64_t hash) const {
    // Acquire: pairs with publish() of a removal, which follows the count that sent the key away.
    std::atomic_thread_fence(std::memory_order_acquire);
    const uint32_t count = count_source_->load(std::memory_order_relaxed);
    const bool same_home =
        count == count_ ||
        (count != 0 && count_ != 0 && home_of(hash, count) == home_of(hash, count_) &&
         next_cursor(hash, count) == next_cursor(hash, count_));
    return same_home && saw_whole_items();
  }

  const Header& segment() const { return segment_; }
  uint32_t bucket_count() const { return count_; }
  bool& broken() { return broken_; }
  // `ref` is in bounds.
  ItemView view(Ref ref) const { return {segment_, ref, high_water_}; }

  // A valid reference can be out of bounds too, if the heap has just grown. In either case the
  // visit is marked as broken, so that the caller tries again.
  bool in_bounds(Ref ref) {
    if (ref < high_water_) [[likely]] {
      return true;
    }
    broken_ = true;
    return false;
  }

 private:
  const Header& segment_;
  uint64_t generation_;
  Ref high_water_;
  const std::atomic<uint32_t>* count_source_ = nullptr;
  uint32_t count_ = 0;
  const Bucket* home_ = nullptr;
  uint32_t version_ = 0;
  bool broken_ = false;
};

enum class Lookup { kFound, kAbsent, kRaced };

struct Found {
  size_t value_size = 0;
  int64_t deadline = 0;
  uint64_t access = 0;
  Type type = Type::kString;  // `value_size` means nothing for any other type
};

// One attempt to read a key, expired or not. Calls read(item) for what seems to be its item.
// The visit has located the home of `hash`.
template <class Read>
Lookup look_up(BucketVisit& visit, std::string_view key, uint64_t hash, Found& found, Read read) {
  const auto tagged = [tag = tag_of(hash)](const Bucket& in) { return slots_tagged(in, tag); };
  const bool present = visit.search(tagged, [&](const ItemView& item) {
    if (item.key_size() != key.size() || !item.matches(0, key, visit.broken())) return false;
    found = {item.value_size(), item.deadline(), item.access(), item.type()};
    read(item);
    return true;
  });
  if (present) return visit.saw_whole_items() ? Lookup::kFound : Lookup::kRaced;
  return visit.saw_every_item(hash) ? Lookup::kAbsent : Lookup::kRaced;
}

// Copies the item's value to `out` if it fits.
inline void copy_value(BucketVisit& visit, const ItemView& item, char* out, size_t capacity) {
  if (item.value_size() <= capacity && !item.copy(item.key_size(), item.value_size(), out)) {
    visit.broken() = true;
  }
}

inline Lookup look_up(BucketVisit& visit, std::string_view key, uint64_t hash, char* out,
                      size_t capacity, Found& found) {
  return look_up(visit, key, hash, found,
                 [&](const ItemView& item) { copy_value(visit, item, out, capacity); });
}

inline Lookup look_up(const Header& segment, int database, std::string_view key, uint64_t hash,
                      char* out, size_t capacity, Found& found) {
  BucketVisit visit(segment);
  visit.locate(table_of(visit.order(), database), hash);
  return look_up(visit, key, hash, out, capacity, found);
}

}  // namespace larder::shm
