#include "daemon/store/items.hpp"

#include <algorithm>
#include <string>

#include "daemon/store/census.hpp"
#include "shm/hashing.hpp"

namespace larder::store {
namespace {

using shm::kPieceCapacity;
using shm::Piece;

constexpr auto kRelaxed = std::memory_order_relaxed;

size_t next_piece_size(const PartialChain& chain, const ItemParts& parts) {
  return std::min(parts.key.size() + parts.value.size() - chain.size, kPieceCapacity);
}

}  // namespace

void add_piece(Heap& heap, PartialChain& chain, Ref chunk, const ItemParts& parts) {
  auto* piece = heap.at<Piece>(chunk);
  piece->item.deadline.store(static_cast<int64_t>(parts.hash), kRelaxed);
  piece->item.state.store(shm::make_state(0, shm::kChained, 0), kRelaxed);
  piece->next.store(0, kRelaxed);
  piece->previous = chain.last;
  piece->key_size.store(static_cast<uint32_t>(parts.key.size()), kRelaxed);
  piece->value_size.store(static_cast<uint32_t>(parts.value.size()), kRelaxed);

  const size_t size = next_piece_size(chain, parts);
  const size_t key_done = std::min(chain.size, parts.key.size());
  char* out = reinterpret_cast<char*>(piece + 1);
  const size_t from_key = parts.key.copy(out, size, key_done);
  parts.value.copy(out + from_key, size - from_key, chain.size - key_done);

  if (chain.last == 0) {
    chain.first = chunk;
  } else {
    heap.at<Piece>(chain.last)->next.store(chunk, kRelaxed);
  }
  chain.last = chunk;
  chain.size += size;
}

Ref build_chain(Heap& heap, const ItemParts& parts, PartialChain chain) {
  while (const size_t size = next_piece_size(chain, parts)) {
    add_piece(heap, chain, heap.allocate(class_for(sizeof(Piece) + size)), parts);
  }
  shm::Item& first = heap.at<Piece>(chain.first)->item;
  first.deadline.store(parts.deadline, kRelaxed);
  if (parts.type != shm::Type::kString) {
    first.state.store(shm::make_state(0, shm::kChainedTyped, static_cast<uint64_t>(parts.type)),
                      kRelaxed);
  }
  return chain.first;
}

uint64_t charge_of_parts(ItemView item) {
  return shm::is_large(item) ? shm::roots_of(item).charge : 0;
}

uint64_t hash_of_item(const Heap& heap, const ItemView& item) {
  std::string scratch;
  return shm::hash_key(item.key(scratch), heap.segment().hash_seed);
}

StartedItem start_item(Heap& heap, shm::Type type, size_t key_size, size_t value_size,
                       int64_t deadline) {
  const Ref ref = heap.allocate(class_for(sizeof(shm::Item) + key_size + value_size));
  auto* item = heap.at<shm::Item>(ref);
  item->deadline.store(deadline, kRelaxed);
  item->state.store(shm::make_state(0, type == shm::Type::kString ? key_size : shm::code_of(type),
                                    shm::is_collection(type) ? key_size : value_size),
                    kRelaxed);
  return {ref, reinterpret_cast<char*>(item + 1)};
}

Ref build_item(Heap& heap, const ItemParts& parts) {
  const size_t size = parts.key.size() + parts.value.size();
  if (size > shm::kMaxInlineSize) return build_chain(heap, parts, {});
  const auto [ref, out] =
      start_item(heap, parts.type, parts.key.size(), parts.value.size(), parts.deadline);
  // Not std::ranges::copy, which GCC 12 does byte by byte.
  parts.value.copy(out + parts.key.copy(out, size), size);
  return ref;
}

void free_item(Heap& heap, Ref item) {
  const bool chained = view_item(heap, item).chained();
  while (item != 0) {
    const Ref next = chained ? peek(heap.at<Piece>(item)->next) : 0;
    heap.free(item);
    item = next;
  }
}

bool claim_item(Heap& heap, Census& census, Ref item) {
  if (!census.in_heap(item)) return false;
  const ItemView view = view_item(heap, item);
  size_t left = view.key_size() + view.value_size();
  if (view.chained() != (left > shm::kMaxInlineSize)) return false;
  if (!view.chained()) return census.claim_chunk(item, class_for(sizeof(shm::Item) + left));
  for (Ref previous = 0; left > 0;) {
    const size_t size = std::min(left, kPieceCapacity);
    if (!census.claim_chunk(item, class_for(sizeof(Piece) + size))) return false;
    auto* piece = heap.at<Piece>(item);
    if (piece->previous != previous) piece->previous = previous;
    previous = item;
    item = peek(piece->next);
    left -= size;
  }
  return item == 0;
}

}  // namespace larder::store
