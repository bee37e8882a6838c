// Building, freeing and checking items, whole or chained.
#pragma once

#include <string_view>

#include "daemon/store/heap.hpp"
#include "daemon/store/publish.hpp"
#include "shm/access.hpp"
#include "shm/item_view.hpp"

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

inline uint64_t item_charge(const ItemView& item) {
  return item_charge(item.key_size() + item.value_size());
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
};

// The first pieces of an item that is being built.
struct PartialChain {
  Ref first = 0;
  Ref last = 0;
  size_t size = 0;  // how much of the key and the value they hold
};

// Makes a chunk of the right class the chain's next piece.
void add_piece(Heap& heap, PartialChain& chain, Ref chunk, const ItemParts& parts);

// The heap has been provided for. The item is not yet reachable, and its access word is zero.
Ref build_item(Heap& heap, const ItemParts& parts);
// The same, for an item of more than one chunk that may have been begun.
[[gnu::noinline]] Ref build_chain(Heap& heap, const ItemParts& parts, PartialChain chain);
void free_item(Heap& heap, Ref item);

inline void set_access(Heap& heap, Ref item, Access access) {
  std::atomic<uint64_t>& state = heap.at<shm::Item>(item)->state;
  const uint64_t old = peek(state);
  state.store(shm::make_state(access, shm::key_size_of(old), shm::value_size_of(old)),
              std::memory_order_relaxed);
}

// Claims each chunk of what may not be an item at all, and mends the chain's back links.
bool claim_item(Heap& heap, Census& census, Ref item);

}  // namespace larder::store
