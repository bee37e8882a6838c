// Building, freeing and checking items, whole or chained.
#pragma once

#include <string_view>

#include "daemon/store/heap.hpp"
#include "daemon/store/publish.hpp"
#include "shm/access.hpp"
#include "shm/collection.hpp"

namespace larder::store {

using shm::Access;
using shm::ItemView;

// What a key and a value of `size` bytes together count toward maxmemory.
inline uint64_t item_charge(size_t size) {
  if (size <= shm::kMaxInlineSize) return kSizeClasses[class_for(sizeof(shm::Item) + size)].charge;
  const size_t full = (size - 1) / shm::kPieceCapacity;
  const size_t last = size - full * shm::kPieceCapacity;
  return full * kSizeClasses.back().charge +
         kSizeClasses[class_for(sizeof(shm::Piece) + last)].charge;
}

// Out of line, so that this code is not inlined into every write of a string.
[[gnu::noinline]] uint64_t charge_of_parts(ItemView item);

// What the item counts toward maxmemory, including its parts if it is a large collection.
inline uint64_t item_charge(const ItemView& item) {
  const uint64_t own = item_charge(item.key_size() + item.value_size());
  if (item.type() == shm::Type::kString) [[likely]] {
    return own;
  }
  return own + charge_of_parts(item);
}

inline ItemView view_item(const Heap& heap, Ref item) {
  return {heap.segment(), item, peek(heap.segment().high_water)};
}

inline void prefetch_item(const Heap& heap, Ref item) {
  __builtin_prefetch(heap.at<char>(item));
  __builtin_prefetch(heap.at<char>(item) + 31);
}

uint64_t hash_of_item(const Heap& heap, const ItemView& item);

struct ItemParts {
  std::string_view key;
  std::string_view value;
  uint64_t hash = 0;
  int64_t deadline = shm::kNoDeadline;
  shm::Type type = shm::Type::kString;
};

// The first pieces of an item that is being built.
struct PartialChain {
  Ref first = 0;
  Ref last = 0;
  size_t size = 0;  // how much of the key and the value they hold
};

// Makes a chunk of the right class the chain's next piece.
void add_piece(Heap& heap, PartialChain& chain, Ref chunk, const ItemParts& parts);

// The caller has called Heap::provide() for the item's pages. The new item is not yet reachable,
// and its access word is zero.
Ref build_item(Heap& heap, const ItemParts& parts);
// As build_item(), for an item of one chunk. The caller then writes its key and value at `bytes`.
struct StartedItem {
  Ref ref;
  char* bytes;
};
StartedItem start_item(Heap& heap, shm::Type type, size_t key_size, size_t value_size,
                       int64_t deadline);
// As build_item(), for an item of several chunks. `chain` has the pieces already built, if any.
[[gnu::noinline]] Ref build_chain(Heap& heap, const ItemParts& parts, PartialChain chain);
// Frees only the item's own chunks. For a key's item call Trees::release(), which also frees the
// parts of a large collection.
void free_item(Heap& heap, Ref item);

inline void set_access(Heap& heap, Ref item, Access access) {
  std::atomic<uint64_t>& state = heap.at<shm::Item>(item)->state;
  const uint64_t old = peek(state);
  state.store(shm::make_state(access, shm::key_size_of(old), shm::value_size_of(old)),
              std::memory_order_relaxed);
}

// Overwrites `members` and `charge` in a large collection's Roots.
inline void set_totals(const ItemView& head, uint64_t members, uint64_t charge) {
  const auto set = [&](size_t offset, uint64_t value) {
    auto* field = const_cast<char*>(shm::roots_field(head, offset));
    reinterpret_cast<std::atomic<uint64_t>*>(field)->store(value, std::memory_order_relaxed);
    crash_point();
  };
  set(offsetof(shm::Roots, members), members);
  set(offsetof(shm::Roots, charge), charge);
}

// Claims each of the item's chunks in `census`, and mends a chain's back links. `item` is not
// trusted: the result is false if it is no valid item, or overlaps something already claimed.
bool claim_item(Heap& heap, Census& census, Ref item);

}  // namespace larder::store
