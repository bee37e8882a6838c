#include "daemon/store/trees.hpp"

#include <algorithm>

#include "base/invariant.hpp"

namespace larder::store {
namespace {

// One step frees this many bytes, or one long string. Most large collections take only one step.
constexpr uint64_t kBytesAtOnce = 32 << 10;

}  // namespace

void Trees::note_head(const ItemView& head, uint64_t hash) {
  if (!shm::is_large(head)) return;
  const uint64_t id = shm::roots_of(head).id;
  // A successor must not hand out again the ids of the collections that it has taken over.
  serial_ = std::max(serial_, id >> 48);
  if ((id & shm::kHashMask) != hash) renamed_.emplace(id, hash);
}

const Ref* Trees::field_for(const ItemView& head, Ref part) const {
  const ItemView item = view_item(heap_, part);
  const shm::Shape shape = shm::shape_of(item);
  if (head.type() != static_cast<Type>(shape.type) || !shm::is_large(head) ||
      shm::roots_of(head).id != static_cast<uint64_t>(item.deadline())) {
    return nullptr;
  }
  const Ref* root = shm::root_field(head, static_cast<Tree>(shape.tree));
  return *root == part ? root : Collection(heap_, head).field_for(part);
}

// ---- Freeing ----

void Trees::release_parts(Ref item, bool keeps_parts) {
  const ItemView head = view_item(heap_, item);
  if (!shm::is_large(head)) return;
  const shm::Roots roots = shm::roots_of(head);
  if (!renamed_.empty()) {
    const auto [first, end] = renamed_.equal_range(roots.id);
    const uint64_t hash = first != end ? hash_of_item(heap_, head) : 0;
    const auto name =
        std::find_if(first, end, [&](const auto& each) { return each.second == hash; });
    if (name != end) renamed_.erase(name);
  }
  if (keeps_parts) return;
  for (const Ref root : roots.trees) {
    if (root != 0) garbage_.push_back(root);
  }
  garbage_bytes_ += roots.charge;
  if (roots.charge <= kBytesAtOnce) dismantle_some();
}

bool Trees::dismantle_some() {
  if (garbage_.empty()) return false;
  const uint64_t used_before = heap_.used();
  while (!garbage_.empty() && used_before - heap_.used() < kBytesAtOnce) {
    const Ref part = garbage_.back();
    garbage_.pop_back();
    const ItemView item = view_item(heap_, part);
    const shm::Shape shape = shm::shape_of(item);
    if (shape.level != 0) {
      const auto* children = reinterpret_cast<const Child*>(item.inline_bytes());
      for (const Child& child : std::span(children, shape.entries)) {
        prefetch_item(heap_, garbage_.emplace_back(child.ref));
      }
    } else if (shape.long_strings != 0) {
      const auto* refs = reinterpret_cast<const Ref*>(item.inline_bytes());
      garbage_.insert(garbage_.end(), refs, refs + shape.long_strings);
    }
    free_item(heap_, part);
  }
  garbage_bytes_ -= used_before - heap_.used();
  LARDER_INVARIANT(garbage_.empty() == (garbage_bytes_ == 0));
  return true;
}

// ---- Moving ----

void Trees::note_move(Ref from, Ref to) {
  if (!notes_moves_) return;
  const auto earlier = first_places_.extract(from);
  first_places_[to] = earlier ? earlier.mapped() : from;
}

std::unordered_map<Ref, Ref> Trees::end_noting_moves() {
  notes_moves_ = false;
  std::unordered_map<Ref, Ref> moves;
  for (const auto& [now, first] : first_places_) moves.emplace(first, now);
  if (!moves.empty()) first_places_ = {};
  return moves;
}

}  // namespace larder::store
