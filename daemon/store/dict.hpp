// One database's keys: the writer's half of the protocol in shm/lookup.hpp, and its `expires`.
//
// After any store here the table is right for a reader and for a successor:
//  1. A reference in a key's home chain is that key's current item.
//  2. An item, or an overflow bucket, is reused only after its home's version has been bumped.
//  3. A key that moves is added to its new home, and that is bumped, before the key is removed from
//     its old home. So a kill can leave a second reference to an item, but never none.
#pragma once

#include <bit>
#include <optional>
#include <string_view>
#include <vector>

#include "daemon/store/expires.hpp"
#include "daemon/store/trees.hpp"
#include "shm/hashing.hpp"

namespace larder::store {

using shm::Bucket;

// Where a key is. Any change to the dict, or to the heap's layout, makes it stale.
struct Slot {
  Bucket* bucket = nullptr;
  uint32_t index = 0;
  uint32_t home = 0;

  explicit operator bool() const { return bucket != nullptr; }
  Ref item() const { return peek(bucket->items[index]); }
};

class Dict {
 public:
  // A table splits above this many keys a bucket, when 2% of its keys lie in overflow buckets...
  static constexpr uint64_t kMaxLoad = 6;
  // ...and merges below this many.
  static constexpr uint64_t kMinLoad = 2;

  Dict(Heap& heap, int table) : heap_(&heap), table_(table), expires_(heap) {}

  int table() const { return table_; }
  uint64_t size() const { return size_; }
  uint32_t bucket_count() const { return count_; }
  // What the items count toward maxmemory: all of them, and those with a TTL.
  uint64_t item_bytes() const { return item_bytes_; }
  uint64_t volatile_bytes() const { return volatile_bytes_; }
  // The items and the table together.
  uint64_t memory() const {
    return item_bytes_ + pages_for(count_) * shm::kPageSize + overflow_buckets_ * sizeof(Bucket);
  }
  Expires& expires() { return expires_; }
  const Expires& expires() const { return expires_; }

  Bucket& bucket(uint32_t index) const {
    return heap_->at<Bucket>(pages_[index / shm::kBucketsPerPage])[index % shm::kBucketsPerPage];
  }

  // The first slot in the chain of `hash` whose tag matches and whose item is `wanted`.
  template <class Wanted>
  Slot find_if(uint64_t hash, Wanted wanted) const {
    if (count_ == 0) return {};
    const uint32_t home = shm::home_of(hash, count_);
    for (Bucket* link = &bucket(home); link != nullptr; link = overflow_of(*link)) {
      for (uint32_t slots = shm::slots_tagged(*link, shm::tag_of(hash)); slots != 0;
           slots &= slots - 1) {
        const Slot slot{link, static_cast<uint32_t>(std::countr_zero(slots)), home};
        if (wanted(slot.item())) return slot;
      }
    }
    return {};
  }

  Slot find(std::string_view key, uint64_t hash) const {
    return find_if(hash, [&](Ref item) { return view_item(*heap_, item).has_key(key); });
  }
  Slot find_hash(uint64_t hash) const {
    return find_if(hash,
                   [&](Ref item) { return hash_of_item(*heap_, view_item(*heap_, item)) == hash; });
  }

  // Calls visit(slot) for each key in a home's chain.
  template <class Visit>
  void for_each_in(uint32_t home, Visit visit) const {
    for (Bucket* link = &bucket(home); link != nullptr; link = overflow_of(*link)) {
      for (uint32_t slots = used_slots(*link); slots != 0; slots &= slots - 1) {
        visit(Slot{link, static_cast<uint32_t>(std::countr_zero(slots)), home});
      }
    }
  }

  // A batch of lookups goes faster if it asks for all its buckets, and then for all its items.
  void prefetch_bucket(uint64_t hash) const;
  void prefetch_matches(uint64_t hash) const;
  void prefetch_items_in(uint32_t home) const;

  // The whole pages that grow_for(`inserts`) will take.
  uint64_t pages_to_grow(uint64_t inserts) const {
    return has_room_for(inserts) ? 0 : pages_for(buckets_for(inserts)) - pages_for(count_);
  }
  void grow_for(uint64_t inserts) {
    while (!has_room_for(inserts)) split();
  }
  // Splits buckets for as long as that takes no further page, and so frees overflow buckets.
  void fill_last_page();
  bool wants_merge() const { return count_ > 1 && size_ < count_ * kMinLoad; }
  // The most that the next merge() adds to the heap's use.
  uint64_t merge_charge() const;
  void merge();

  // The key is absent, and the table has grown for it. May take an overflow bucket.
  void insert(uint64_t hash, Ref item);
  // These two return the old item, which the caller may now free.
  Ref replace(Slot slot, Ref item);
  Ref remove(Slot slot);
  // The key's collection has been given a new leaf. The caller may then free the old one.
  void note_new_leaf(Slot slot, int64_t charge_growth);
  void set_deadline(Slot slot, int64_t deadline);
  // Reads a home's items to make its entry in `expires` exact.
  void recount(uint32_t home);

  // As find_if(), in a dict that may be partly dismantled.
  template <class Wanted>
  Slot find_remaining(uint64_t hash, Wanted wanted) const {
    const bool remains = count_ != 0 && shm::home_of(hash, count_) < count_ - dismantled_;
    return remains ? find_if(hash, wanted) : Slot();
  }
  // For compaction: each copies a chunk elsewhere and frees it, or says that it is not this dict's.
  bool move_item(Ref item, uint64_t hash);
  bool move_overflow(Ref overflow);
  void bump_home_of(uint64_t hash) const;

  // Frees a little of a dict that readers can no longer reach. False once nothing is left. Until
  // then, what is left can still be moved.
  bool dismantle_some(Trees& trees);

  // What recover() leaves for finish_recovery(), which needs a heap that can allocate and free.
  struct Recovered {
    std::vector<Expires::Tally> tallies;  // by bucket
    std::vector<uint32_t> homes_with_gaps;
    std::vector<Ref> large_collections;
  };
  // Takes over what a dead daemon left. It and audit() return what is wrong, if anything.
  std::optional<const char*> recover(Census& census, Leeway leeway, Recovered& recovered);
  void finish_recovery(const Recovered& recovered);
  std::optional<const char*> audit(Census& census) const;

 private:
  Bucket* overflow_of(const Bucket& link) const {
    const Ref next = peek(link.overflow);
    return next == 0 ? nullptr : heap_->at<Bucket>(next);
  }
  bool has_room_for(uint64_t inserts) const {
    return size_ + inserts <= count_ * kMaxLoad || count_ == shm::kMaxBuckets;
  }
  uint32_t buckets_for(uint64_t inserts) const;
  static uint64_t pages_for(uint32_t buckets);

  void add_reference(uint32_t home, uint8_t tag, Ref item);
  static void drop_reference(Slot slot);
  [[gnu::noinline]] void close_gaps(uint32_t home);
  void account(const ItemView& item, int sign);
  [[gnu::noinline]] void split();
  void add_page();
  void release_pages_past(uint32_t buckets);
  void publish_count(uint32_t count);

  bool claim_chain(Census& census, uint32_t home) const;
  Slot find_item(Ref item) const;
  struct Findings;
  void examine(Census& census, std::vector<Expires::Tally>& tallies, uint32_t begin, uint32_t end,
               Findings& found) const;
  std::optional<const char*> examine_slot(Census& census, Slot slot, Expires::Tally& tally,
                                          Findings& found) const;

  Heap* heap_;
  int table_;
  uint32_t count_ = 0;
  uint32_t dismantled_ = 0;  // buckets, from the last one down
  uint64_t size_ = 0;
  uint64_t item_bytes_ = 0;
  uint64_t volatile_bytes_ = 0;
  uint64_t overflow_buckets_ = 0;
  std::vector<Ref> leaves_;
  std::vector<Ref> pages_;
  std::vector<Slot> leaving_;  // for split()
  Expires expires_;
};

}  // namespace larder::store
