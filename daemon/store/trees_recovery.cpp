// Checking a collection that a dead daemon left, or for an audit. Nothing here trusts the segment.
#include <algorithm>

#include "daemon/store/census.hpp"
#include "daemon/store/trees.hpp"

namespace larder::store {
namespace {

bool entries_hold(Type type, std::string_view entries, uint32_t count, uint32_t long_strings) {
  shm::EntryReader entry(type, entries);
  uint32_t seen = 0;
  for (; entry.next(); ++seen) {
    if (entry.name.size > shm::kLongString || entry.value.size > shm::kLongString) return false;
    if (type == Type::kSortedSet && entry.value.size > sizeof(uint64_t)) return false;
  }
  return seen == count && entry.position() == entries.data() + entries.size() &&
         entry.long_strings() == long_strings;
}

bool small_one_holds(const ItemView& head) {
  const shm::SmallBody body = shm::small_body(head, head.type());
  bool holds = entries_hold(head.type(), body.entries, shm::small_size(head), 0);
  if (!holds || head.type() != Type::kHash) return holds;
  size_t index = 0;
  shm::for_each_index_slot(body.entries, [&](shm::FieldIndex::Slot slot) {
    holds &= slot == shm::FieldIndex::slot_at(body.index.data(), index++);
  });
  return holds;
}

class PartClaimer {
 public:
  PartClaimer(Heap& heap, Census& census, const ItemView& head, Leeway leeway)
      : heap_(heap), census_(census), head_(head), type_(head.type()), leeway_(leeway) {}

  bool claim_trees() {
    const shm::Roots roots = shm::roots_of(head_);
    id_ = roots.id;
    if (id_ == 0 || roots.members > shm::kMaxMembers) return false;
    uint32_t members = 0;
    for (const Tree tree : {shm::kByName, shm::kByOrder}) {
      tree_ = tree;
      const Child root{.members = static_cast<uint32_t>(roots.members), .ref = roots.trees[tree]};
      if (type_ != Type::kSortedSet && tree != shm::main_tree_of(type_)) {
        if (root.ref != 0) return false;
      } else if (members = claim_node(root, std::nullopt); members == 0) {
        return false;
      }
    }
    if (leeway_ == Leeway::kSharedParts) return true;
    if (members == roots.members && charge_ == roots.charge) return true;
    if (may_mend()) set_totals(head_, members, charge_);
    return may_mend();
  }

 private:
  bool may_mend() const { return leeway_ == Leeway::kStaleCounts && type_ != Type::kSortedSet; }
  // Call this only after a claim has failed, and not to avoid one: another thread may be claiming
  // the collection's other version at this moment. If damage is mistaken for sharing, the walk that
  // follows the finishing of the batch finds it.
  bool is_shared(Ref part) const {
    return leeway_ == Leeway::kSharedParts && census_.claimed(part);
  }

  bool claim_part(Ref part, Type kind) {
    if (!claim_item(heap_, census_, part)) return false;
    const ItemView item = view_item(heap_, part);
    const shm::Shape shape = shm::shape_of(item);
    if (item.type() != kind || static_cast<uint64_t>(item.deadline()) != id_ ||
        shape.tree != tree_ || static_cast<Type>(shape.type) != type_) {
      return false;
    }
    charge_ += item_charge(item);
    return kind == Type::kNode
               ? !item.chained()
               : shape.level == 0 && shape.long_strings == 0 && item.key_size() == sizeof(uint64_t);
  }

  // How many members there are under the link, or 0 if it is damaged.
  uint32_t claim_node(const Child& link, std::optional<uint32_t> level) {
    if (link.is_private != 0) return 0;
    if (!claim_part(link.ref, Type::kNode)) return is_shared(link.ref) ? link.members : 0;
    const ItemView node = view_item(heap_, link.ref);
    const shm::Shape shape = shm::shape_of(node);
    if (shape.level != level.value_or(shape.level)) return 0;
    const int64_t members = shape.level != 0          ? claim_children(node, shape)
                            : claim_leaf(node, shape) ? shape.entries
                                                      : 0;
    const bool is_near = std::abs(members - link.members) <= (may_mend() ? 1 : 0);
    return is_near && std::cmp_less_equal(members, shm::kMaxMembers) ? members : 0;
  }

  int64_t claim_children(const ItemView& node, shm::Shape shape) {
    if (node.value_size() != shape.entries * sizeof(Child)) return 0;
    const std::span children(reinterpret_cast<Child*>(const_cast<char*>(node.inline_bytes())),
                             shape.entries);
    for (const Child& child : children) prefetch_item(heap_, child.ref);
    int64_t sum = 0;
    for (Child& child : children) {
      const uint32_t members = claim_node(child, shape.level - 1);
      if (members == 0) return 0;
      if (child.members != members) child.members = members;
      sum += members;
    }
    return sum;
  }

  bool claim_leaf(const ItemView& leaf, shm::Shape shape) {
    const size_t table_size = shape.long_strings * sizeof(Ref);
    if (table_size > leaf.value_size()) return false;
    const std::span refs(reinterpret_cast<const Ref*>(leaf.inline_bytes()), shape.long_strings);
    return entries_hold(type_, {leaf.inline_bytes() + table_size, leaf.value_size() - table_size},
                        shape.entries, shape.long_strings) &&
           std::ranges::all_of(
               refs, [&](Ref ref) { return claim_part(ref, Type::kLongString) || is_shared(ref); });
  }

  Heap& heap_;
  Census& census_;
  const ItemView& head_;
  Type type_;
  Leeway leeway_;
  uint64_t id_ = 0;
  Tree tree_ = shm::kByName;
  uint64_t charge_ = 0;
};

}  // namespace

bool claim_parts(Heap& heap, Census& census, const ItemView& head, Leeway leeway) {
  if (head.type() == Type::kString) return true;
  if (!shm::is_collection(head.type())) return false;
  if (!shm::is_large(head)) return small_one_holds(head);
  return head.value_size() >= sizeof(shm::HeadPrefix) + sizeof(shm::Roots) &&
         shm::root_field(head, shm::kByName) != nullptr &&
         PartClaimer(heap, census, head, leeway).claim_trees();
}

bool is_in_order(const Heap& heap, const ItemView& head) {
  if (head.type() == Type::kString) return true;
  const Collection collection(heap, head);
  size_t position = 0;
  collection.for_each([&](const Member& member) {
    if (head.type() != Type::kList) {
      const std::optional<Member> found = collection.find(member.name.bytes());
      if (!found || found->number != member.number) return false;
    }
    if (shm::main_tree_of(head.type()) == shm::kByOrder &&
        collection.rank(member.number, member.name.bytes()) != position) {
      return false;
    }
    ++position;
    return true;
  });
  return position == collection.size();
}

}  // namespace larder::store
