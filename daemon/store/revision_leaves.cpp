// Changing one leaf, and linking it into the revision's tree.
#include <algorithm>

#include "daemon/store/revision.hpp"

namespace larder::store {

// Puts the edit's entry at `place`, or for a removal takes out the entry that is there.
void Revision::splice(Tree tree, const Place& place, const Edit& edit) {
  const Path& path = place.path;
  const int added = int{!edit.removes} - int{place.found};
  const bool is_first_change = used_nodes_ == 0;
  const bool is_at_start = place.begin == 0;
  const bool is_at_end = place.begin == path.leaf.entries.size();
  Child link = *path.link;
  PrivateNode& leaf = own(link);
  leaf.entries += added;
  encode(tree, place, edit, leaf);

  // See whether this can be a lone leaf. In a sorted set it cannot: an edit changes a leaf in each
  // of the two trees, and no single store can publish both.
  if (is_first_change && path.depth != 0 && type_ != Type::kSortedSet &&
      !needs_rebalancing(path, link, /*has_shrunk=*/added < 0)) {
    lone_leaf_ = {path.indexes, path.depth, link.ref, added};
    roots_[tree].members += added;
    unlinked_ = this;
    return;
  }
  const Spine spine = link_leaf(tree, {path.indexes, path.depth, link.ref, added});
  bool is_first = added > 0 && is_at_start;
  bool is_last = added > 0 && is_at_end;
  for (uint32_t depth = 0; depth < path.depth; ++depth) {
    is_first &= path.indexes[depth] == 0;
    is_last &= path.indexes[depth] + 1U == spine[depth]->children.size();
  }
  const Edge edge = is_last ? Edge::kBack : is_first ? Edge::kFront : Edge::kNone;
  rebalance(tree, path, spine, edge, /*has_shrunk=*/added < 0);
}

Revision::Spine Revision::link_leaf(Tree tree, const ChangedLeaf& leaf) {
  Spine spine;
  Child* link = &roots_[tree];
  for (uint32_t depth = 0; depth < leaf.depth; ++depth) {
    const uint8_t index = leaf.indexes[depth];
    const bool is_sole_change = link->is_private == 0 || nodes_[link->ref]->sole_change == index;
    spine[depth] = &own(*link);
    if (is_sole_change) spine[depth]->sole_change = index;
    link->members += leaf.added;
    link = &spine[depth]->children[index];
  }
  *link = {link->order, static_cast<uint32_t>(link->members + leaf.added), 1, leaf.node};
  spine[leaf.depth] = nodes_[leaf.node].get();
  return spine;
}

void Revision::link_lone_leaf() {
  if (std::exchange(unlinked_, nullptr) == nullptr) return;
  const Tree tree = shm::main_tree_of(type_);
  roots_[tree].members -= lone_leaf_.added;
  link_leaf(tree, lone_leaf_);
}

void Revision::encode(Tree tree, const Place& place, const Edit& edit, PrivateNode& leaf) {
  auto long_string = leaf.long_strings.begin() + place.first_long_string;
  if (place.long_strings != 0) {
    const auto end = long_string + place.long_strings;
    std::for_each(long_string, end, [&](const auto& each) { drop(each.ref); });
    long_string = leaf.long_strings.erase(long_string, end);
  }

  std::array<char, 2 * (1 + shm::kMaxShortString)> buffer;
  char* out = buffer.data();
  const auto add_string = [&](std::string_view bytes) {
    *out++ = static_cast<char>(std::min<size_t>(bytes.size(), shm::kLongString));
    if (bytes.size() <= shm::kMaxShortString) {
      out += bytes.copy(out, bytes.size());
      return;
    }
    const uint64_t order = tree == shm::kByName ? hash_of(edit.name) : edit.number;
    long_string = leaf.long_strings.insert(long_string, {0, bytes, order}) + 1;
  };
  uint64_t last_number = place.number_before;
  const auto add_number = [&](uint64_t number) {
    if (number == std::exchange(last_number, number) + shm::kNumberStep) return;
    *out++ = static_cast<char>(shm::kNumberFollows);
    out = std::copy_n(reinterpret_cast<const char*>(&number), sizeof number, out);
  };

  if (!edit.removes) {
    type_ == Type::kList ? add_number(edit.number) : add_string(edit.name);
    if (type_ == Type::kSortedSet) {
      const uint64_t big_endian = htobe64(edit.number);
      add_string({reinterpret_cast<const char*>(&big_endian),
                  sizeof big_endian - std::countr_zero(edit.number) / 8});
    } else if (type_ != Type::kSet) {
      add_string(edit.value);
    }
  }
  size_t end = place.end;
  if (type_ == Type::kList && end < leaf.entry_bytes().size()) {
    // The next element must keep its number. That is encoded relative to the element before it,
    // which has changed, so encode it again.
    shm::EntryReader next(type_, leaf.entry_bytes().substr(end));
    next.number = place.found ? edit.number : place.number_before;
    next.next();
    end = next.value.bytes - 1 - leaf.bytes.data();
    add_number(next.number);
  }
  leaf.bytes.replace(place.begin, end - place.begin, buffer.data(), out - buffer.data());
}

// Notes a stored part that the revision no longer uses, for the commit to free. `part` is 0 for one
// that was never stored.
[[gnu::flatten]] void Revision::drop(Ref part) {
  if (part == 0) return;
  replaced_.push_back(part);
  const ItemView item = view_item(*heap_, part);
  replaced_bytes_ += item_charge(item.key_size() + item.value_size());
}

}  // namespace larder::store
