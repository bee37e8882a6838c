#include "daemon/store/collection.hpp"

#include <algorithm>

#include "base/invariant.hpp"
#include "daemon/store/revision.hpp"

namespace larder::store {
namespace {

using shm::EntryReader;
using shm::kByName;
using shm::kByOrder;

// Returns the entries from the one with this name on, in a leaf that has no long strings. It
// does less for each entry than an EntryReader, which matters: a write to a large set spends
// most of its time here.
std::string_view skip_to(std::string_view name, Type type, std::string_view entries) {
  const auto size_at = [](const char* at) -> size_t { return static_cast<uint8_t>(*at); };
  const char* at = entries.data();
  const char* const end = at + entries.size();
  while (at < end && !(size_at(at) == name.size() && shm::same_bytes(at + 1, name))) {
    at += 1 + size_at(at);
    if (type != Type::kSet) at += 1 + size_at(at);
  }
  return {at, end};
}

}  // namespace

MemberString::MemberString(const Heap& heap, Ref long_string) {
  const ItemView item = view_item(heap, long_string);
  if (item.chained()) {
    pieces_ = item;
  } else {
    bytes_ = item.value(joined_);
  }
}

Collection::Collection(const Heap& heap, const ItemView& head)
    : heap_(&heap), type_(head.type()), is_large_(shm::is_large(head)) {
  if (!is_large_) {
    roots_[shm::main_tree_of(type_)].members = shm::small_size(head);
    small_entries_ = shm::small_entries(head);
    return;
  }
  const shm::Roots roots = shm::roots_of(head);
  for (const Tree tree : {kByName, kByOrder}) {
    if (roots.trees[tree] == 0) continue;
    roots_[tree] = {.members = static_cast<uint32_t>(roots.members), .ref = roots.trees[tree]};
  }
}

// ---- Nodes and entries ----

const Child& Collection::root_of(Tree tree) const {
  if (unlinked_ != nullptr) [[unlikely]] {
    LARDER_INVARIANT(unlinked_ == this);
    unlinked_->link_lone_leaf();
  }
  return roots_[tree];
}

Collection::Node Collection::first_leaf_under(Node node) const {
  while (node.level != 0) node = node_at(node.children[0]);
  return node;
}

MemberString Collection::string_in(const Node& leaf, const shm::EntryString& string) const {
  if (!string.is_long()) [[likely]] {
    return MemberString(string.short_bytes());
  }
  if (leaf.private_node == nullptr) return {*heap_, leaf.stored_long_strings[string.long_index]};
  const PrivateNode::LongString& kept = leaf.private_node->long_strings[string.long_index];
  return kept.ref != 0 ? MemberString(*heap_, kept.ref) : MemberString(kept.bytes);
}

Member Collection::member_in(const Node& leaf, const EntryReader& entry) const {
  if (type_ == Type::kSortedSet)
    return {string_in(leaf, entry.name), {}, entry.value.score_order()};
  return {string_in(leaf, entry.name), string_in(leaf, entry.value),
          type_ == Type::kList ? entry.number : 0};
}

uint64_t Collection::order_of(Tree tree, const Node& leaf, const EntryReader& entry) const {
  if (tree == kByName) return hash_of(string_in(leaf, entry.name).bytes());
  return type_ == Type::kList ? entry.number : entry.value.score_order();
}

// ---- Searching ----

bool Collection::precedes_first_under(const Child& link, uint64_t order,
                                      std::string_view name) const {
  const Node leaf = first_leaf_under(node_at(link));
  EntryReader first(type_, leaf.entries);
  first.next();
  const uint64_t first_order = first.value.score_order();
  return order != first_order ? order < first_order : name < string_in(leaf, first.name).bytes();
}

Collection::Path Collection::path_to(Tree tree, uint64_t order, std::string_view name) const {
  Path path;
  path.link = &root_of(tree);
  Node node = node_at(*path.link);
  for (; node.level != 0; node = node_at(*path.link)) {
    const Child* child = node.children + shm::child_for(node.children, node.count, order);
    if (child != node.children && child->order == order && tree == kByOrder &&
        type_ == Type::kSortedSet) {
      child = std::partition_point(node.children + 1, child + 1,
                                   [&](const Child& each) {
                                     return each.order < order ||
                                            !precedes_first_under(each, order, name);
                                   }) -
              1;
    }
    path.indexes[path.depth++] = static_cast<uint8_t>(child - node.children);
    path.link = child;
    path.siblings = node.count;
    // Prefetch only what is likely to be out of the processor's cache. A list is used at its ends,
    // which stay cached, as do the top levels of any tree.
    if (type_ != Type::kList && node.level <= 2 && child->is_private == 0) {
      shm::prefetch_node(heap_->segment(), child->ref);
    }
  }
  path.leaf = node;
  return path;
}

void Collection::settle(Place& place, const EntryReader& before, const EntryReader& entry) {
  const EntryReader& after = place.found ? entry : before;
  place.begin = before.position() - place.path.leaf.entries.data();
  place.end = after.position() - place.path.leaf.entries.data();
  place.first_long_string = before.long_strings();
  place.long_strings = after.long_strings() - before.long_strings();
  place.name = entry.name;
  place.value = entry.value;
  place.number_before = before.number;
  place.number = entry.number;
}

Collection::Place Collection::place_by_name(std::string_view name) const {
  // A small sorted set has no tree by name, so its one leaf by order is searched instead.
  const Tree tree = is_large_ ? kByName : shm::main_tree_of(type_);
  Place place{path_to(tree, is_large_ ? hash_of(name) : 0, {})};
  const Node& leaf = place.path.leaf;
  const size_t size = std::min<size_t>(name.size(), shm::kLongString);
  EntryReader entry(type_,
                    leaf.long_strings() == 0 ? skip_to(name, type_, leaf.entries) : leaf.entries);
  EntryReader before = entry;
  for (; entry.next(); before = entry) {
    if (entry.name.size != size) continue;
    place.found = entry.name.is_long() ? string_in(leaf, entry.name).equals(name)
                                       : shm::same_name(entry.name.bytes, name);
    if (place.found) break;
  }
  settle(place, before, entry);
  return place;
}

Collection::Place Collection::place_by_order(uint64_t order, std::string_view name) const {
  Place place{path_to(kByOrder, order, name)};
  const Node& leaf = place.path.leaf;
  const bool is_list = type_ == Type::kList;
  EntryReader entry(type_, leaf.entries);
  EntryReader before = entry;
  uint32_t index = 0;
  for (; entry.next(); before = entry, ++index) {
    const uint64_t its_order = is_list ? entry.number : entry.value.score_order();
    if (its_order < order) continue;
    if (its_order > order) break;
    const int comparison = is_list ? 0 : string_in(leaf, entry.name).bytes().compare(name);
    if (comparison < 0) continue;
    place.found = comparison == 0;
    break;
  }
  place.index = index;
  settle(place, before, entry);
  return place;
}

Collection::Place Collection::place_at(size_t position) const {
  LARDER_INVARIANT(position < size());
  Place place;
  Path& path = place.path;
  const Child* link = &root_of(shm::main_tree_of(type_));
  Node node = node_at(*link);
  for (; node.level != 0; node = node_at(*link)) {
    // Count from the nearer end, since lists and sorted sets are mostly used at their ends.
    if (size_t start = link->members; position >= start / 2) {
      link = node.children + node.count;
      while (position < start) start -= (--link)->members;
      position -= start;
    } else {
      for (link = node.children; position >= link->members; ++link) position -= link->members;
    }
    path.indexes[path.depth++] = static_cast<uint8_t>(link - node.children);
    path.siblings = node.count;
  }
  path.link = link;
  path.leaf = node;
  EntryReader entry(type_, node.entries);
  for (size_t index = 0; index < position; ++index) entry.next();
  const EntryReader before = entry;
  place.found = entry.next();
  place.index = position;
  settle(place, before, entry);
  return place;
}

Member Collection::member_at(const Place& place) const {
  EntryReader entry(type_, {});
  entry.name = place.name;
  entry.value = place.value;
  entry.number = place.number;
  return member_in(place.path.leaf, entry);
}

std::optional<Member> Collection::find(std::string_view name) const {
  if (size() == 0) return std::nullopt;
  const Place place = place_by_name(name);
  return place.found ? std::optional(member_at(place)) : std::nullopt;
}

size_t Collection::rank(uint64_t order, std::string_view name) const {
  if (size() == 0) return 0;
  const Place place = place_by_order(order, name);
  size_t rank = place.index;
  Node node = node_at(roots_[kByOrder]);
  for (uint32_t depth = 0; depth < place.path.depth; ++depth) {
    const uint32_t index = place.path.indexes[depth];
    for (uint32_t before = 0; before < index; ++before) rank += node.children[before].members;
    node = node_at(node.children[index]);
  }
  return rank;
}

// ---- Visiting ----

Member Collection::at(size_t position) const { return member_at(place_at(position)); }

void Collection::for_each(size_t first, size_t count, Direction direction,
                          const Visit& visit) const {
  LARDER_INVARIANT(count == 0 || first + count <= size());
  if (count == 1) {
    visit(at(first));
  } else if (count != 0) {
    visit_range(root_of(shm::main_tree_of(type_)), first, first + count, direction, visit);
  }
}

// `first` and `end` count from the start of the link's subtree.
bool Collection::visit_range(const Child& link, size_t first, size_t end, Direction direction,
                             const Visit& visit) const {
  const Node node = node_at(link);
  const bool forward = direction == Direction::kForward;
  if (node.level == 0) {
    // Entries can only be decoded from the front.
    std::vector<EntryReader> entries;
    EntryReader entry(type_, node.entries);
    for (size_t index = 0; index < end && entry.next(); ++index) {
      if (index < first) continue;
      if (!forward) entries.push_back(entry);
      if (forward && !visit(member_in(node, entry))) return false;
    }
    return std::all_of(entries.rbegin(), entries.rend(),
                       [&](const EntryReader& each) { return visit(member_in(node, each)); });
  }
  size_t passed = 0;
  for (uint32_t step = 0; step < node.count; ++step) {
    const Child& child = node.children[forward ? step : node.count - 1 - step];
    const size_t start = forward ? passed : link.members - passed - child.members;
    passed += child.members;
    if (start >= end || start + child.members <= first) continue;
    if (!visit_range(child, std::max(first, start) - start, end - start, direction, visit)) {
      return false;
    }
  }
  return true;
}

uint64_t Collection::scan(uint64_t cursor, const Visit& visit) const {
  if (size() == 0) return 0;
  uint64_t next = 0;
  Node node =
      node_at(root_of(is_large_ && type_ != Type::kList ? kByName : shm::main_tree_of(type_)));
  while (node.level != 0) {
    const uint32_t index = shm::child_for(node.children, node.count, cursor);
    if (index + 1 < node.count) next = node.children[index + 1].order;
    node = node_at(node.children[index]);
  }
  for (EntryReader entry(type_, node.entries); entry.next() && visit(member_in(node, entry));) {
  }
  return next;
}

// ---- Compaction ----

const Ref* Collection::field_for(Ref part) const {
  const ItemView item = view_item(*heap_, part);
  const auto tree = static_cast<Tree>(shm::shape_of(item).tree);
  uint64_t order = 0;
  MemberString name;
  if (item.type() == Type::kLongString) {
    item.copy(0, sizeof order, reinterpret_cast<char*>(&order));
    if (type_ == Type::kSortedSet) name = {*heap_, part};
  } else {
    const Node leaf = first_leaf_under(node_at({.ref = part}));
    EntryReader first(type_, leaf.entries);
    first.next();
    order = order_of(tree, leaf, first);
    name = string_in(leaf, first.name);
  }

  const Path path = path_to(tree, order, name.bytes());
  Node node = node_at(roots_[tree]);
  for (uint32_t depth = 0; depth < path.depth; ++depth) {
    const Child& child = node.children[path.indexes[depth]];
    if (child.ref == part) return &child.ref;
    node = node_at(child);
  }
  const auto* end = reinterpret_cast<const Ref*>(node.entries.data());
  const Ref* field = std::find(node.stored_long_strings, end, part);
  return field != end ? field : nullptr;
}

}  // namespace larder::store
