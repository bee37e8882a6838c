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

// Out of line, so that a string's write does not carry it.
[[gnu::noinline]] uint64_t charge_of_parts(ItemView item);

// With its parts, if it is a large collection.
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

// The heap has been provided for. The item is not yet reachable, and its access word is zero.
Ref build_item(Heap& heap, const ItemParts& parts);
// The same for an item of one chunk, whose key and value the caller then writes at `bytes`.
struct StartedItem {
  Ref ref;
  char* bytes;
};
StartedItem start_item(Heap& heap, shm::Type type, size_t key_size, size_t value_size,
                       int64_t deadline);
// The same, for an item of more than one chunk that may have been begun.
[[gnu::noinline]] Ref build_chain(Heap& heap, const ItemParts& parts, PartialChain chain);
// Its own chunks alone: a key's item goes through Trees::release().
void free_item(Heap& heap, Ref item);

inline void set_access(Heap& heap, Ref item, Access access) {
  std::atomic<uint64_t>& state = heap.at<shm::Item>(item)->state;
  const uint64_t old = peek(state);
  state.store(shm::make_state(access, shm::key_size_of(old), shm::value_size_of(old)),
              std::memory_order_relaxed);
}

// Changes these two of a large collection's Roots in place.
inline void set_totals(const ItemView& head, uint64_t members, uint64_t charge) {
  const auto set = [&](size_t offset, uint64_t value) {
    auto* field = const_cast<char*>(shm::roots_field(head, offset));
    reinterpret_cast<std::atomic<uint64_t>*>(field)->store(value, std::memory_order_relaxed);
    crash_point();
  };
  set(offsetof(shm::Roots, members), members);
  set(offsetof(shm::Roots, charge), charge);
}

// Claims each chunk of what may not be an item at all, and mends the chain's back links.
bool claim_item(Heap& heap, Census& census, Ref item);

}  // namespace larder::store
