// Copying nodes into private memory, and splitting and merging them.
#include <algorithm>
#include <numeric>

#include "base/invariant.hpp"
#include "daemon/store/revision.hpp"

namespace larder::store {
namespace {

// Node sizes are a compromise. A write copies one node of each level and searches one leaf from
// its start, which favours small nodes. Each node has a header and is rounded up to a size class,
// which favours large ones.
constexpr size_t kMaxChildren = 47;

struct LeafLimit {
  size_t weight;
  size_t entries;
};

// A leaf that is the root may be larger, so that more collections stay small. A small collection
// keeps the order of insertion, and most of those that Redis keeps in that order fit this limit.
constexpr LeafLimit limit_of(Type type, bool is_root) {
  if (type == Type::kList) return {2032, 256};
  if (!is_root) return {1008, 128};
  return {4000, type == Type::kHash ? size_t{512} : size_t{128}};
}

// A search may have to look at each long string in a leaf, so they count for more than their size.
constexpr size_t kWeightOfLongString = 64;

constexpr size_t weight_of(size_t bytes, size_t long_strings) {
  return bytes + long_strings * kWeightOfLongString;
}

uint32_t members_under(std::span<const Child> children) {
  return std::accumulate(children.begin(), children.end(), 0U,
                         [](uint32_t sum, const Child& child) { return sum + child.members; });
}

}  // namespace

// An entry outside any leaf.
struct Revision::LooseEntry {
  uint64_t order;
  std::string_view strings;  // without a list's number
  std::span<const PrivateNode::LongString> long_strings;
};

Child Revision::new_node(uint32_t level) {
  LARDER_INVARIANT(level < shm::kMaxLevels);
  if (used_nodes_ == nodes_.size()) nodes_.push_back(std::make_unique<PrivateNode>());
  PrivateNode& node = *nodes_[used_nodes_];
  node.level = level;
  node.children.clear();
  node.sole_change.reset();
  node.entries = 0;
  node.long_strings.clear();
  if (level == 0) node.bytes.assign(PrivateNode::kPadding, '\0');
  return {.is_private = 1, .ref = static_cast<Ref>(used_nodes_++)};
}

PrivateNode& Revision::own(Child& link) {
  if (link.is_private != 0) {
    nodes_[link.ref]->sole_change.reset();
    return *nodes_[link.ref];
  }
  const Node stored = node_at(link);
  drop(link.ref);
  link = {link.order, link.members, 1, new_node(stored.level).ref};
  PrivateNode& node = *nodes_[link.ref];
  if (stored.level != 0) {
    node.children.assign(stored.children, stored.children + stored.count);
    return node;
  }
  node.entries = stored.count;
  node.bytes.insert(0, stored.entries);
  const auto* end = reinterpret_cast<const Ref*>(stored.entries.data());
  for (const Ref* ref = stored.stored_long_strings; ref != end; ++ref) {
    node.long_strings.push_back({*ref});
  }
  return node;
}

// Whether rebalance() would do anything if this private leaf were linked at the end of the path.
bool Revision::needs_rebalancing(const Path& path, const Child& leaf, bool has_shrunk) const {
  const PrivateNode& node = *nodes_[leaf.ref];
  if (node.entries == 0 || is_overfull(node, /*is_root=*/false)) return true;
  const Child* neighbour = path.indexes[path.depth - 1] == 0 ? path.link + 1 : path.link - 1;
  return has_shrunk && path.siblings > 1 && are_sparse(leaf, *neighbour);
}

void Revision::rebalance(Tree tree, const Path& path, const Spine& spine, Edge edge,
                         bool has_shrunk) {
  for (uint32_t depth = path.depth; depth > 0; --depth) {
    PrivateNode& parent = *spine[depth - 1];
    const size_t index = path.indexes[depth - 1];
    const size_t children = parent.children.size();
    if (parent.children[index].members == 0) {
      parent.children.erase(parent.children.begin() + static_cast<ptrdiff_t>(index));
    } else if (is_overfull(*spine[depth], /*is_root=*/false)) {
      split(tree, parent, index, edge);
    } else if (has_shrunk) {
      merge_if_sparse(tree, parent, index);
    }
    if (parent.children.size() == children) return;
    parent.sole_change.reset();
  }

  Child& root = roots_[tree];
  if (is_overfull(*spine[0], /*is_root=*/true)) {
    const Child old = std::exchange(root, new_node(spine[0]->level + 1));
    root.members = old.members;
    nodes_[root.ref]->children.push_back(old);
    split(tree, *nodes_[root.ref], 0, edge);
  }
  for (Node node = node_at(root); node.level != 0 && node.count <= 1; node = node_at(root)) {
    const Child old = std::exchange(root, node.count == 0 ? new_node(0) : node.children[0]);
    old.is_private != 0 ? nodes_[old.ref]->children.clear() : drop(old.ref);
  }
}

bool Revision::is_overfull(const PrivateNode& node, bool is_root) const {
  if (node.level != 0) return node.children.size() > kMaxChildren;
  const LeafLimit limit = limit_of(type_, is_root);
  return node.entries > limit.entries ||
         weight_of(node.entry_bytes().size(), node.long_strings.size()) > limit.weight;
}

// ---- Splitting ----

// A tree that grows at one end is split at that end, which leaves full nodes behind. Splitting in
// the middle would leave them half empty.
ptrdiff_t Revision::split_point(size_t count, Edge edge) {
  return static_cast<ptrdiff_t>(edge == Edge::kBack    ? count - 1
                                : edge == Edge::kFront ? 1
                                                       : count / 2);
}

void Revision::split(Tree tree, PrivateNode& parent, size_t index, Edge edge) {
  PrivateNode& left = *nodes_[parent.children[index].ref];
  Child right_link = new_node(left.level);
  PrivateNode& right = *nodes_[right_link.ref];
  if (left.level == 0) {
    split_leaf(tree, left, right_link, edge);
    if (right_link.members == 0) return;
  } else {
    const auto middle = left.children.begin() + split_point(left.children.size(), edge);
    right.children.assign(middle, left.children.end());
    left.children.erase(middle, left.children.end());
    right_link.order = right.children[0].order;
    right_link.members = members_under(right.children);
  }
  parent.children[index].members -= right_link.members;
  parent.children.insert(parent.children.begin() + static_cast<ptrdiff_t>(index) + 1, right_link);
  // A leaf that was the root may need several splits.
  if (is_overfull(right, /*is_root=*/false)) split(tree, parent, index + 1, Edge::kNone);
  if (is_overfull(left, /*is_root=*/false)) split(tree, parent, index, Edge::kNone);
}

void Revision::split_leaf(Tree tree, PrivateNode& left, Child& right_link, Edge edge) {
  const PrivateNode whole = left;
  std::vector<LooseEntry> entries;
  take_apart(tree, whole, /*needs_order=*/true, entries);
  auto middle = entries.begin() + split_point(entries.size(), edge);
  if (tree == shm::kByName) {
    std::ranges::sort(entries, {}, &LooseEntry::order);
    // A collection that is loaded or copied arrives leaf by leaf, and so only roughly in order.
    // Leave the left leaf some room for members that arrive late.
    if (edge == Edge::kBack) middle = entries.begin() + std::ssize(entries) * 3 / 4;
    const uint64_t order = middle->order;
    middle = std::ranges::lower_bound(entries, order, {}, &LooseEntry::order);
    if (middle == entries.begin()) {
      middle = std::ranges::upper_bound(entries, order, {}, &LooseEntry::order);
    }
    if (middle == entries.end()) {
      // Every entry has the same hash. A reader looks in only one leaf for a hash, so
      // they cannot be split.
      fault_ = Fault::kHashClash;
      return;
    }
  }
  fill(left, {entries.begin(), middle});
  fill(*nodes_[right_link.ref], {middle, entries.end()});
  right_link.order = middle->order;
  right_link.members = entries.end() - middle;
}

// ---- Merging ----

bool Revision::are_sparse(const Child& link, const Child& neighbour) const {
  // In quarters of the limit, rounded up.
  const auto fullness = [&](const Node& node) -> size_t {
    if (node.level != 0) return 4 * node.count / kMaxChildren + 1;
    const LeafLimit limit = limit_of(type_, /*is_root=*/false);
    return std::max(4 * weight_of(node.entries.size(), node.long_strings()) / limit.weight,
                    4 * node.count / limit.entries) +
           1;
  };
  const auto size_of = [&](const Node& node) {
    return node.level != 0 ? node.count * sizeof(Child)
                           : node.entries.size() + node.long_strings() * sizeof(Ref);
  };
  const Node one = node_at(link);
  if (fullness(one) > 1) return false;
  const Node other = node_at(neighbour);
  // Rounding up to a size class can make the merged node cost more than the two. Do not merge then,
  // or a full cache would refuse the removal that led here.
  return fullness(other) <= 2 && item_charge(size_of(one) + size_of(other)) <=
                                     item_charge(size_of(one)) + item_charge(size_of(other));
}

void Revision::merge_if_sparse(Tree tree, PrivateNode& parent, size_t index) {
  if (parent.children.size() < 2) return;
  const size_t neighbour = index == 0 ? 1 : index - 1;
  if (!are_sparse(parent.children[index], parent.children[neighbour])) return;

  const auto left_link =
      parent.children.begin() + static_cast<ptrdiff_t>(std::min(index, neighbour));
  const auto right_link = left_link + 1;
  PrivateNode& left = own(*left_link);
  PrivateNode& right = own(*right_link);
  if (left.level != 0) {
    right.children[0].order = right_link->order;
    left.children.insert(left.children.end(), right.children.begin(), right.children.end());
  } else {
    const PrivateNode old = left;
    std::vector<LooseEntry> entries;
    take_apart(tree, old, /*needs_order=*/type_ == Type::kList, entries);
    take_apart(tree, right, /*needs_order=*/type_ == Type::kList, entries);
    fill(left, entries);
  }
  right.children.clear();
  right.entries = 0;
  left_link->members += right_link->members;
  parent.children.erase(right_link);
}

// ---- Taking leaves apart, and putting them together ----

void Revision::take_apart(Tree tree, const PrivateNode& leaf, bool needs_order,
                          std::vector<LooseEntry>& entries) const {
  const Node node{.private_node = &leaf};
  entries.reserve(entries.size() + leaf.entries);
  for (shm::EntryReader entry(type_, leaf.entry_bytes()); entry.next();) {
    const shm::EntryString& first = type_ == Type::kList ? entry.value : entry.name;
    entries.push_back({needs_order ? order_of(tree, node, entry) : 0,
                       {first.bytes - 1, entry.position()},
                       std::span(leaf.long_strings)
                           .subspan(first.long_index, entry.long_strings() - first.long_index)});
  }
}

void Revision::fill(PrivateNode& leaf, std::span<const LooseEntry> entries) const {
  leaf.entries = entries.size();
  leaf.bytes.clear();
  leaf.long_strings.clear();
  uint64_t number = shm::kNumberBeforeLeaf;
  for (const LooseEntry& entry : entries) {
    if (type_ == Type::kList &&
        entry.order != std::exchange(number, entry.order) + shm::kNumberStep) {
      leaf.bytes += static_cast<char>(shm::kNumberFollows);
      leaf.bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
    }
    leaf.bytes += entry.strings;
    leaf.long_strings.insert(leaf.long_strings.end(), entry.long_strings.begin(),
                             entry.long_strings.end());
  }
  leaf.bytes.append(PrivateNode::kPadding, '\0');
}

}  // namespace larder::store
