#include "daemon/store/dict.hpp"

#include <algorithm>
#include <cstring>

#include "base/invariant.hpp"
#include "base/long_bytes.hpp"

namespace larder::store {
namespace {

using shm::kNoDeadline;

uint64_t divide_up(uint64_t total, uint64_t each) { return (total + each - 1) / each; }

}  // namespace

// ---- Looking ahead ----

void Dict::prefetch_bucket(uint64_t hash) const {
  if (count_ == 0) return;
  const uint32_t home = shm::home_of(hash, count_);
  __builtin_prefetch(&bucket(home));
  expires_.prefetch(home);
}

void Dict::prefetch_matches(uint64_t hash) const {
  find_if(hash, [&](Ref item) {
    // This fetches more than the key, because an overwrite frees the item and the
    // next write reuses it.
    for (const int offset : {0, 48, 95}) __builtin_prefetch(heap_->at<char>(item) + offset);
    return true;
  });
}

void Dict::prefetch_items_in(uint32_t home) const {
  for_each_in(home, [&](Slot slot) { prefetch_item(*heap_, slot.item()); });
}

// ---- Keys ----

void Dict::insert(uint64_t hash, Ref item) {
  LARDER_INVARIANT(count_ != 0 && item != 0);
  const uint32_t home = shm::home_of(hash, count_);
  add_reference(home, shm::tag_of(hash), item);
  const ItemView view = view_item(*heap_, item);
  ++size_;
  account(view, +1);
  expires_.change(home, kNoDeadline, view.deadline());
}

Ref Dict::replace(Slot slot, Ref item) {
  const Ref old = slot.item();
  LARDER_INVARIANT(old != 0 && old != item);
  publish(slot.bucket->items[slot.index], item);
  bump_version(bucket(slot.home));
  const ItemView before = view_item(*heap_, old);
  const ItemView after = view_item(*heap_, item);
  account(before, -1);
  account(after, +1);
  expires_.change(slot.home, before.deadline(), after.deadline());
  return old;
}

void Dict::note_new_leaf(Slot slot, int64_t charge_growth) {
  bump_version(bucket(slot.home));
  item_bytes_ += charge_growth;
  if (view_item(*heap_, slot.item()).deadline() != kNoDeadline) volatile_bytes_ += charge_growth;
}

Ref Dict::remove(Slot slot) {
  const Ref old = slot.item();
  LARDER_INVARIANT(old != 0 && size_ != 0);
  drop_reference(slot);
  bump_version(bucket(slot.home));
  close_gaps(slot.home);
  const ItemView view = view_item(*heap_, old);
  --size_;
  account(view, -1);
  expires_.change(slot.home, view.deadline(), kNoDeadline);
  return old;
}

void Dict::set_deadline(Slot slot, int64_t deadline) {
  const ItemView view = view_item(*heap_, slot.item());
  account(view, -1);
  expires_.change(slot.home, view.deadline(), deadline);
  publish(heap_->at<shm::Item>(slot.item())->deadline, deadline);
  account(view, +1);
}

void Dict::recount(uint32_t home) {
  Expires::Tally tally;
  for_each_in(home, [&](Slot slot) { tally.add(view_item(*heap_, slot.item()).deadline()); });
  expires_.assign(home, tally);
}

void Dict::account(const ItemView& item, int sign) {
  const uint64_t bytes = item_charge(item) * sign;  // modulo 2^64
  item_bytes_ += bytes;
  if (item.deadline() != kNoDeadline) volatile_bytes_ += bytes;
  LARDER_INVARIANT(volatile_bytes_ <= item_bytes_ && item_bytes_ <= shm::kMaxSegmentSize);
}

// ---- Chains ----

void Dict::add_reference(uint32_t home, uint8_t tag, Ref item) {
  Bucket* link = &bucket(home);
  while (shm::slots_tagged(*link, 0) == 0) {
    if (peek(link->overflow) == 0) {
      const Ref fresh = heap_->allocate(kOverflowClass);
      std::memset(heap_->at<char>(fresh), 0, sizeof(Bucket));
      heap_->at<Bucket>(fresh)->version.store(home, std::memory_order_relaxed);
      publish(link->overflow, fresh);
      ++overflow_buckets_;
    }
    link = overflow_of(*link);
  }
  const int index = std::countr_zero(shm::slots_tagged(*link, 0));
  publish(link->tags[index], tag);
  publish(link->items[index], item);
}

void Dict::drop_reference(Slot slot) {
  publish(slot.bucket->items[slot.index], 0);
  publish(slot.bucket->tags[slot.index], 0);
}

// Pulls keys from the end of the chain into free slots before it, and frees what that empties.
void Dict::close_gaps(uint32_t home) {
  Bucket& first = bucket(home);
  while (peek(first.overflow) != 0) {
    Bucket* before_last = &first;
    int gaps = std::popcount(shm::slots_tagged(first, 0));
    while (peek(overflow_of(*before_last)->overflow) != 0) {
      before_last = overflow_of(*before_last);
      gaps += std::popcount(shm::slots_tagged(*before_last, 0));
    }
    Bucket* last = overflow_of(*before_last);
    for (; used_slots(*last) != 0; --gaps) {
      if (gaps == 0) return;
      const Slot slot{last, static_cast<uint32_t>(std::countr_zero(used_slots(*last))), home};
      add_reference(home, peek(last->tags[slot.index]), slot.item());
      bump_version(first);
      drop_reference(slot);
      bump_version(first);
    }
    const Ref emptied = peek(before_last->overflow);
    publish(before_last->overflow, 0);
    bump_version(first);
    heap_->free(emptied);
    --overflow_buckets_;
  }
}

// ---- Resizing ----

uint32_t Dict::buckets_for(uint64_t inserts) const {
  return std::min<uint64_t>(divide_up(size_ + inserts, kMaxLoad), shm::kMaxBuckets);
}

uint64_t Dict::pages_for(uint32_t buckets) {
  return divide_up(buckets, shm::kBucketsPerPage) + divide_up(buckets, shm::kBucketsPerLeaf) +
         divide_up(buckets, Expires::kBucketsPerPage);
}

void Dict::fill_last_page() {
  while (count_ != 0 && pages_for(count_ + 1) == pages_for(count_) &&
         size_ >= (count_ + 1) * kMinLoad && heap_->provide(1)) {
    split();
  }
}

void Dict::publish_count(uint32_t count) {
  count_ = count;
  publish(heap_->segment().bucket_counts[table_], count);
}

void Dict::add_page() {
  if (pages_.size() % shm::kPagesPerLeaf == 0) {
    leaves_.push_back(heap_->allocate_page());
    publish(heap_->segment().leaves[table_][leaves_.size() - 1], leaves_.back());
  }
  auto* leaf = heap_->at<std::atomic<Ref>>(leaves_.back());
  pages_.push_back(heap_->allocate_page());
  publish(leaf[(pages_.size() - 1) % shm::kPagesPerLeaf], pages_.back());
}

void Dict::release_pages_past(uint32_t buckets) {
  for (; pages_.size() > divide_up(buckets, shm::kBucketsPerPage); pages_.pop_back()) {
    heap_->free_page(pages_.back());
  }
  for (; leaves_.size() > divide_up(buckets, shm::kBucketsPerLeaf); leaves_.pop_back()) {
    heap_->free_page(leaves_.back());
  }
}

void Dict::split() {
  const uint32_t child = count_;
  if (child % shm::kBucketsPerPage == 0) add_page();
  expires_.resize(child + 1);
  if (child == 0) return publish_count(1);

  const uint32_t parent = shm::parent_of(child);
  leaving_.clear();
  std::array<Expires::Tally, 2> tallies;
  prefetch_items_in(parent);
  for_each_in(parent, [&](Slot slot) {
    const ItemView item = view_item(*heap_, slot.item());
    const uint64_t hash = hash_of_item(*heap_, item);
    const bool leaves = shm::home_of(hash, child + 1) == child;
    tallies[leaves].add(item.deadline());
    if (!leaves) return;
    add_reference(child, shm::tag_of(hash), slot.item());
    leaving_.push_back(slot);
  });
  bump_version(bucket(child));
  publish_count(child + 1);
  std::ranges::for_each(leaving_, drop_reference);
  bump_version(bucket(parent));
  close_gaps(parent);
  expires_.assign(parent, tallies[0]);
  expires_.assign(child, tallies[1]);
}

uint64_t Dict::merge_charge() const {
  uint64_t keys = 0;
  for (const uint32_t home : {count_ - 1, shm::parent_of(count_ - 1)}) {
    for_each_in(home, [&](Slot) { ++keys; });
  }
  return keys <= Bucket::kSlots ? 0 : sizeof(Bucket);
}

void Dict::merge() {
  const uint32_t child = count_ - 1;
  const uint32_t parent = shm::parent_of(child);
  for_each_in(child, [&](Slot slot) {
    add_reference(parent, peek(slot.bucket->tags[slot.index]), slot.item());
  });
  bump_version(bucket(parent));
  publish_count(child);
  for_each_in(child, drop_reference);
  bump_version(bucket(child));
  close_gaps(child);

  Expires::Tally both = expires_.tally(parent);
  const Expires::Tally gained = expires_.tally(child);
  both.count += gained.count;
  both.earliest = std::min<int64_t>(both.earliest, gained.earliest);
  expires_.assign(parent, both);
  expires_.assign(child, {});
  expires_.resize(child);
  if (child % shm::kBucketsPerPage == 0) {
    bump_generation(heap_->segment());
    release_pages_past(child);
  }
}

bool Dict::dismantle_some(Trees& trees) {
  constexpr uint32_t kBucketsAtOnce = 4;
  const uint32_t end = count_ - dismantled_;
  const uint32_t begin = end - std::min(end, kBucketsAtOnce);
  for (uint32_t home = begin; home < end; ++home) prefetch_items_in(home);
  for (uint32_t home = end; home-- > begin; ++dismantled_) {
    // Freeing a long item is a step by itself.
    Slot long_item;
    for_each_in(home, [&](Slot slot) {
      if (view_item(*heap_, slot.item()).value_size() > kLongBytes) long_item = slot;
    });
    if (long_item) {
      trees.release(long_item.item());
      drop_reference(long_item);
      break;
    }
    for_each_in(home, [&](Slot slot) { trees.release(slot.item()); });
    for (Ref link = peek(bucket(home).overflow); link != 0;) {
      heap_->free(std::exchange(link, peek(heap_->at<Bucket>(link)->overflow)));
    }
  }
  release_pages_past(count_ - dismantled_);
  expires_.resize(count_ - dismantled_);
  return dismantled_ != count_;
}

// ---- Compaction ----

bool Dict::move_item(Ref item, uint64_t hash) {
  const Slot slot = find_remaining(hash, [&](Ref candidate) { return candidate == item; });
  if (!slot) return false;
  const Ref copy = heap_->copy(item);
  publish(slot.bucket->items[slot.index], copy);
  bump_version(bucket(slot.home));
  if (view_item(*heap_, copy).chained()) {
    heap_->at<shm::Piece>(peek(heap_->at<shm::Piece>(copy)->next))->previous = copy;
  }
  heap_->free(item);
  return true;
}

bool Dict::move_overflow(Ref overflow) {
  const uint32_t home = peek(heap_->at<Bucket>(overflow)->version);
  if (home >= count_ - dismantled_) return false;
  Bucket* link = &bucket(home);
  while (link != nullptr && peek(link->overflow) != overflow) link = overflow_of(*link);
  if (link == nullptr) return false;
  publish(link->overflow, heap_->copy(overflow));
  bump_version(bucket(home));
  heap_->free(overflow);
  return true;
}

void Dict::bump_home_of(uint64_t hash) const {
  if (count_ != 0) bump_version(bucket(shm::home_of(hash, count_)));
}

}  // namespace larder::store
