#include "daemon/store/heap.hpp"

#include <algorithm>
#include <bitset>
#include <cstring>

#include "base/invariant.hpp"
#include "daemon/store/census.hpp"
#include "daemon/store/publish.hpp"

namespace larder::store {
namespace {

using shm::kPageSize;
using shm::kRefsPerPage;

// The segment grows to multiples of a huge page.
constexpr uint64_t kGrowthPages = shm::kHugePageSize / kPageSize;
constexpr int kEvacuationCandidates = 32;

}  // namespace

void Heap::adopt(const Census& census) {
  pages_.assign(peek(segment_.high_water) / kRefsPerPage, {});
  for (auto number = static_cast<uint32_t>(pages_.size() - 1); number > 0; --number) {
    const ClassId id = census.use_of(number);
    if (id == Census::kUnclaimed) {
      free_pages_.push_back(number);
    } else if (id == Census::kWholePage) {
      used_ += kPageSize;
    } else {
      Page& page = pages_[number];
      page.id = id;
      page.carved = kSizeClasses[id].per_page;
      page.live = census.chunks_on(number);
      for (uint32_t index = 0; index < page.carved && page.live != page.carved; ++index) {
        const Ref chunk = chunk_at(number, id, index);
        if (!census.claimed(chunk)) push_free(page, chunk);
      }
      if (page.free_list != 0) link(number);
      ++classes_[id].pages;
      classes_[id].live += page.live;
      used_ += uint64_t{page.live} * kSizeClasses[id].charge;
    }
  }
}

uint64_t Heap::classes_in_use() const {
  return std::ranges::count_if(classes_, [](const Class& each) { return each.pages != 0; });
}

bool Heap::grow(uint64_t missing) {
  // Sizes here count the page past the high-water mark, which a reader of garbage may run into.
  const uint64_t current = pages_.size() + 1;
  const uint64_t limit = std::min(size_limit_, segment_.capacity) / kPageSize;
  const uint64_t exact = std::min(current + missing, limit);
  uint64_t grown = std::min((exact + kGrowthPages - 1) / kGrowthPages * kGrowthPages, limit);
  if (exact <= current) return false;
  if (!backing_.reserve(current * kPageSize, grown * kPageSize)) {
    grown = exact;
    if (!backing_.reserve(current * kPageSize, grown * kPageSize)) return false;
  }
  pages_.resize(grown - 1);
  for (uint64_t page = grown - 2; page >= current - 1; --page) free_pages_.push_back(page);
  publish(segment_.high_water, static_cast<Ref>(pages_.size() * kRefsPerPage));
  return grown >= current + missing;
}

uint32_t Heap::take_page() {
  LARDER_INVARIANT(!free_pages_.empty());
  const uint32_t page = free_pages_.back();
  free_pages_.pop_back();
  LARDER_INVARIANT(pages_[page].live == 0);
  return page;
}

Ref Heap::allocate(ClassId id) {
  Class& size_class = classes_[id];
  if (size_class.with_room == 0) {
    const uint32_t fresh = take_page();
    pages_[fresh] = {.id = id};
    ++size_class.pages;
    link(fresh);
  }
  const uint32_t number = size_class.with_room;
  Page& page = pages_[number];
  Ref chunk = page.free_list;
  if (chunk != 0) {
    std::memcpy(&page.free_list, at<char>(chunk), sizeof(Ref));
  } else {
    chunk = chunk_at(number, id, page.carved++);
  }
  // This fails if something has written to a freed chunk, and so garbled the free list.
  LARDER_INVARIANT(chunk / kRefsPerPage == number && page.carved <= kSizeClasses[id].per_page);
  if (++page.live == kSizeClasses[id].per_page) unlink(number);
  ++size_class.live;
  used_ += kSizeClasses[id].charge;
  return chunk;
}

Ref Heap::copy(Ref chunk) {
  const ClassId id = class_of(chunk);
  const Ref fresh = allocate(id);
  std::memcpy(at<char>(fresh), at<char>(chunk), kSizeClasses[id].size);
  return fresh;
}

void Heap::free(Ref chunk) {
  const uint32_t number = chunk / kRefsPerPage;
  LARDER_INVARIANT(number != 0 && number < pages_.size());
  Page& page = pages_[number];
  LARDER_INVARIANT(page.live != 0 && page.free_list != chunk);
  push_free(page, chunk);
  crash_point();
  --classes_[page.id].live;
  used_ -= kSizeClasses[page.id].charge;
  if (page.live-- == kSizeClasses[page.id].per_page) link(number);
  if (page.live == 0) {
    if (page.next != 0) unlink(number);
    --classes_[page.id].pages;
    free_pages_.push_back(number);
  }
}

Ref Heap::allocate_page() {
  const Ref page = take_page() * kRefsPerPage;
  std::memset(at<char>(page), 0, kPageSize);
  used_ += kPageSize;
  return page;
}

void Heap::free_page(Ref page) {
  LARDER_INVARIANT(page != 0 && page % kRefsPerPage == 0 && page / kRefsPerPage < pages_.size());
  LARDER_INVARIANT(pages_[page / kRefsPerPage].live == 0 && used_ >= kPageSize);
  free_pages_.push_back(page / kRefsPerPage);
  used_ -= kPageSize;
}

uint32_t Heap::hold_page() {
  ++held_pages_;
  return take_page();
}

void Heap::release_page(uint32_t page) {
  LARDER_INVARIANT(held_pages_ != 0 && pages_[page].live == 0);
  --held_pages_;
  free_pages_.push_back(page);
}

void Heap::use_full_page(uint32_t page, ClassId id) {
  LARDER_INVARIANT(held_pages_ != 0 && pages_[page].live == 0);
  --held_pages_;
  const auto chunks = static_cast<uint16_t>(kSizeClasses[id].per_page);
  pages_[page] = {.live = chunks, .carved = chunks, .id = id};
  ++classes_[id].pages;
  classes_[id].live += chunks;
  used_ += uint64_t{chunks} * kSizeClasses[id].charge;
}

void Heap::push_free(Page& page, Ref chunk) {
  std::memcpy(at<char>(chunk), &page.free_list, sizeof(Ref));
  page.free_list = chunk;
}

// Puts the page at the front of its class's ring, to be allocated from next: the chunk that was
// just freed is still in the processor's cache, and the page is nearly full.
void Heap::link(uint32_t number) {
  Page& page = pages_[number];
  uint32_t& first = classes_[page.id].with_room;
  page.next = first != 0 ? first : number;
  page.previous = first != 0 ? pages_[first].previous : number;
  pages_[page.next].previous = number;
  pages_[page.previous].next = number;
  first = number;
}

void Heap::unlink(uint32_t number) {
  Page& page = pages_[number];
  uint32_t& first = classes_[page.id].with_room;
  pages_[page.next].previous = page.previous;
  pages_[page.previous].next = page.next;
  if (first == number) first = page.next != number ? page.next : 0;
  page.next = page.previous = 0;
}

std::vector<Ref> Heap::begin_evacuation() {
  const auto spare_pages = [&](ClassId id) {
    const uint64_t per_page = kSizeClasses[id].per_page;
    return (classes_[id].pages * per_page - classes_[id].live) / per_page;
  };
  ClassId sparsest = 0;
  for (ClassId id = 1; id < kClasses; ++id) {
    if (spare_pages(id) > spare_pages(sparsest)) sparsest = id;
  }
  if (spare_pages(sparsest) == 0) return {};

  // The back of the ring has gone longest without an allocation.
  uint32_t candidate = pages_[classes_[sparsest].with_room].previous;
  uint32_t emptiest = candidate;
  for (int seen = 1; seen < kEvacuationCandidates; ++seen) {
    candidate = pages_[candidate].previous;
    if (pages_[candidate].live < pages_[emptiest].live) emptiest = candidate;
  }
  // Turn the ring so that the other candidates come first, and so receive the moved chunks.
  classes_[sparsest].with_room = candidate;
  unlink(emptiest);
  return live_chunks(emptiest);
}

std::vector<Ref> Heap::live_chunks(uint32_t number) const {
  const Page& page = pages_[number];
  std::bitset<kRefsPerPage> is_free;
  for (Ref chunk = page.free_list; chunk != 0 && !is_free[chunk % kRefsPerPage];
       std::memcpy(&chunk, at<char>(chunk), sizeof chunk)) {
    is_free.set(chunk % kRefsPerPage);
  }
  std::vector<Ref> live;
  for (uint32_t index = 0; index < page.carved; ++index) {
    const Ref chunk = chunk_at(number, page.id, index);
    if (!is_free[chunk % kRefsPerPage]) live.push_back(chunk);
  }
  return live;
}

std::optional<const char*> Heap::audit(const Census& census) const {
  std::vector<bool> is_free(pages_.size());
  for (const uint32_t number : free_pages_) {
    if (is_free[number]) return "a page is free twice";
    is_free[number] = true;
  }
  uint64_t used = 0;
  std::array<Class, kClasses> counted{};
  for (uint32_t number = 1; number < pages_.size(); ++number) {
    const ClassId id = census.use_of(number);
    if (is_free[number]) {
      if (id != Census::kUnclaimed) return "a free page is in use";
    } else if (id == Census::kUnclaimed) {
      return "a page has leaked";
    } else if (id == Census::kWholePage) {
      used += kPageSize;
    } else {
      const Page& page = pages_[number];
      if (page.id != id) return "a page is in the wrong class";
      const std::vector<Ref> live = live_chunks(number);
      if (!std::ranges::all_of(live, [&](Ref chunk) { return census.claimed(chunk); })) {
        return "a chunk has leaked";
      }
      if (live.size() != page.live || live.size() != census.chunks_on(number)) {
        return "a free chunk is in use";
      }
      if ((page.next != 0) != (page.live < kSizeClasses[id].per_page)) {
        return "a page's room is lost";
      }
      ++counted[id].pages;
      counted[id].live += page.live;
      used += uint64_t{page.live} * kSizeClasses[id].charge;
    }
  }
  const auto same = [](const Class& a, const Class& b) {
    return a.pages == b.pages && a.live == b.live;
  };
  if (used != used_ || !std::ranges::equal(counted, classes_, same)) return "the totals are wrong";
  return std::nullopt;
}

}  // namespace larder::store
