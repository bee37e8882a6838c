// Measuring a revision, and copying it into the segment.
#include "base/invariant.hpp"
#include "daemon/store/revision.hpp"

namespace larder::store {
namespace {

using shm::HeadPrefix;
using shm::Roots;

size_t value_size_of(const PrivateNode& node) {
  if (node.level != 0) return node.children.size() * sizeof(Child);
  return node.long_strings.size() * sizeof(Ref) + node.entry_bytes().size();
}

template <class T>
std::string_view as_bytes(const T& object) {
  return {reinterpret_cast<const char*>(&object), sizeof object};
}

}  // namespace

size_t Revision::head_value_size(const Key& key) const {
  if (!is_large_) {
    return sizeof(HeadPrefix) + shm::index_size_of(type_, size()) +
           nodes_[roots_[shm::main_tree_of(type_)].ref]->entry_bytes().size();
  }
  const size_t padding = -(key.bytes.size() + sizeof(HeadPrefix)) % alignof(Roots);
  return sizeof(HeadPrefix) + padding + sizeof(Roots);
}

Revision::Cost Revision::cost_under(const Key& key) {
  LARDER_INVARIANT(size() != 0 && fault_ == Fault::kNone);
  if (!is_large_ && key.bytes.size() + head_value_size(key) > shm::kMaxInlineSize) become_large();
  Cost cost{item_charge(key.bytes.size() + head_value_size(key)), 1};
  if (!is_large_) return cost;
  for (const auto& node : std::span(nodes_).first(used_nodes_)) {
    // A node that has been taken out of its tree was emptied first, and will not be built.
    if (node->children.empty() && node->entries == 0) continue;
    cost.bytes += item_charge(value_size_of(*node));
    ++cost.items;
    for (const PrivateNode::LongString& string : node->long_strings) {
      if (string.ref != 0) continue;
      cost.bytes += item_charge(sizeof string.order + string.bytes.size());
      cost.items += 2;  // a chain's pieces are of two sizes
    }
  }
  return cost;
}

void Revision::follow(const std::unordered_map<Ref, Ref>& moves) {
  const auto update = [&](Ref& ref) {
    if (const auto moved = moves.find(ref); moved != moves.end()) ref = moved->second;
  };
  const auto update_links = [&](std::span<Child> links) {
    for (Child& link : links) {
      if (link.is_private == 0) update(link.ref);
    }
  };
  update_links(roots_);
  for (Ref& part : replaced_) update(part);
  for (const auto& node : std::span(nodes_).first(used_nodes_)) {
    update_links(node->children);
    for (PrivateNode::LongString& string : node->long_strings) update(string.ref);
  }
}

Ref Revision::build(Heap& heap, const Key& key, int64_t deadline, uint64_t new_id) {
  const size_t size = head_value_size(key);
  const HeadPrefix prefix{static_cast<uint16_t>(size),
                          static_cast<uint16_t>(is_large_ ? 0 : this->size())};
  if (!is_large_) {
    const auto [head, out] = start_item(heap, type_, key.bytes.size(), size, deadline);
    char* end = out + key.bytes.copy(out, key.bytes.size());
    const auto append = [&](std::string_view bytes) { end += bytes.copy(end, bytes.size()); };
    const std::string_view entries = nodes_[roots_[shm::main_tree_of(type_)].ref]->entry_bytes();
    append(as_bytes(prefix));
    if (type_ == Type::kHash) {
      shm::for_each_index_slot(entries, [&](auto slot) { append(as_bytes(slot)); });
    }
    append(entries);
    return head;
  }
  const uint64_t used_before = heap.used();
  Roots roots{.id = inherits_parts() ? start_.id : new_id, .members = this->size()};
  for (const Tree tree : {shm::kByName, shm::kByOrder}) {
    roots.trees[tree] = build_node(heap, tree, roots_[tree], roots.id);
  }
  roots.charge = kept_bytes() + (heap.used() - used_before);
  std::array<char, sizeof prefix + alignof(Roots) + sizeof roots> value{};
  std::memcpy(value.data(), &prefix, sizeof prefix);
  std::memcpy(value.data() + size - sizeof roots, &roots, sizeof roots);
  return build_item(heap, {key.bytes, {value.data(), size}, key.hash, deadline, type_});
}

int64_t Revision::publish_lone_leaf(Heap& heap, const ItemView& head) {
  const Tree tree = shm::main_tree_of(type_);
  const uint64_t used_before = heap.used();
  const Ref leaf = build_node(heap, tree, {.is_private = 1, .ref = lone_leaf_.node}, start_.id);
  const uint64_t charge = kept_bytes() + (heap.used() - used_before);

  // publish_ref() is the commit. The counts are derived, and recovery mends them after a kill.
  const Child* link = &roots_[tree];
  for (uint32_t depth = 0; depth < lone_leaf_.depth; ++depth) {
    link = node_at(*link).children + lone_leaf_.indexes[depth];
    const_cast<Child*>(link)->members += lone_leaf_.added;
    crash_point();
  }
  publish_ref(link->ref, leaf);
  set_totals(head, size(), charge);
  unlinked_ = nullptr;
  return static_cast<int64_t>(charge - start_.charge);
}

[[gnu::flatten]] Ref Revision::build_node(Heap& heap, Tree tree, const Child& link, uint64_t id) {
  if (link.is_private == 0) return link.ref;
  const PrivateNode& node = *nodes_[link.ref];
  shm::Shape shape{.tree = tree, .type = static_cast<uint32_t>(type_)};
  const auto set_shape = [&](Ref part) { set_access(heap, part, std::bit_cast<uint32_t>(shape)); };
  const auto owner = static_cast<int64_t>(id);
  const auto [ref, out] = start_item(heap, Type::kNode, 0, value_size_of(node), owner);

  if (node.level != 0) {
    auto* children = reinterpret_cast<Child*>(out);
    std::memcpy(children, node.children.data(), node.children.size() * sizeof(Child));
    const size_t end = node.sole_change ? *node.sole_change + 1 : node.children.size();
    for (size_t index = node.sole_change.value_or(0); index < end; ++index) {
      const Child& child = node.children[index];
      if (child.is_private == 0) continue;
      children[index] = {child.order, child.members, 0, build_node(heap, tree, child, id)};
    }
  } else {
    auto* field = reinterpret_cast<Ref*>(out);
    for (const PrivateNode::LongString& string : node.long_strings) {
      *field = string.ref;
      if (string.ref == 0) {
        *field =
            build_item(heap, {as_bytes(string.order), string.bytes, id, owner, Type::kLongString});
        set_shape(*field);
      }
      ++field;
    }
    node.bytes.copy(reinterpret_cast<char*>(field), node.entry_bytes().size());
  }
  shape.entries = node.level != 0 ? node.children.size() : node.entries;
  shape.long_strings = node.long_strings.size();
  shape.level = node.level;
  set_shape(ref);
  return ref;
}

}  // namespace larder::store
