// Reading a collection in the daemon, whether it is stored or is a revision not yet committed.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/store/items.hpp"
#include "shm/collection.hpp"
#include "shm/hashing.hpp"

namespace larder::store {

using shm::Child;
using shm::Tree;
using shm::Type;

class Revision;

// A name or a value. Like everything that a Collection returns, it is invalid after any change.
class MemberString {
 public:
  MemberString() = default;
  explicit MemberString(std::string_view bytes) : bytes_(bytes) {}
  MemberString(const Heap& heap, Ref long_string);

  size_t size() const { return pieces_ ? pieces_->value_size() : bytes_.size(); }
  // The bytes last no longer than this object.
  std::string_view bytes() const { return pieces_ ? pieces_->value(joined_) : bytes_; }
  bool equals(std::string_view other) const {
    return pieces_ ? pieces_->has_value(other) : bytes_ == other;
  }

 private:
  std::string_view bytes_;
  std::optional<ItemView> pieces_;
  mutable std::string joined_;
};

struct Member {
  MemberString name;    // a hash's field, or a member of a set or a sorted set
  MemberString value;   // a hash's value, or a list's element
  uint64_t number = 0;  // a list's number, or the order of a sorted set's score

  double score() const { return shm::score_of_order(number); }
};

// A node that a revision has changed, and so keeps in private memory.
struct PrivateNode {
  struct LongString {
    Ref ref = 0;  // 0 if the string is not stored yet: it is then built from the next two fields
    std::string_view bytes{};
    uint64_t order = 0;
  };

  uint32_t level = 0;
  std::vector<Child> children;
  // The index of the only private child, if there is known to be just one. The commit then need not
  // look at the other children.
  std::optional<uint8_t> sole_change;
  // The rest is for a leaf. `bytes` has kPadding spare bytes after the entries, because
  // EntryString::score_order() always loads 8 bytes.
  static constexpr size_t kPadding = 8;
  uint32_t entries = 0;
  std::string bytes;
  std::vector<LongString> long_strings;

  std::string_view entry_bytes() const { return {bytes.data(), bytes.size() - kPadding}; }
};

class Collection {
 public:
  enum class Direction { kForward, kBackward };
  // Returns whether to go on.
  using Visit = std::function<bool(const Member&)>;

  // An empty collection, which is how most commands treat an absent key.
  Collection() = default;
  Collection(const Heap& heap, const ItemView& head);

  Type type() const { return type_; }
  size_t size() const { return roots_[shm::main_tree_of(type_)].members; }
  bool is_large() const { return is_large_; }

  // Only for a hash, a set or a sorted set.
  std::optional<Member> find(std::string_view name) const;

  // Members have positions from 0: a list's in its order, and a sorted set's by score and then by
  // name. A hash or a set is in the order of insertion until it outgrows one leaf.
  Member at(size_t position) const;
  // Visits the members from `first` to `first + count - 1`, which exist, or those in reverse.
  void for_each(size_t first, size_t count, Direction direction, const Visit& visit) const;
  void for_each(const Visit& visit) const { for_each(0, size(), Direction::kForward, visit); }

  // How many members of a sorted set come before one with this score's order and this name.
  size_t rank(uint64_t order, std::string_view name = {}) const;

  // Visits one leaf, as shm::CollectionReader::read_leaf() does, and returns the next cursor.
  // Except in a list, cursors are below 2^48.
  uint64_t scan(uint64_t cursor, const Visit& visit) const;

  // For compaction: the field of a stored inner node or leaf that refers to `part`, or null.
  const Ref* field_for(Ref part) const;

 protected:
  struct Node {
    uint32_t level = 0;
    uint32_t count = 0;  // of children or entries
    const Child* children = nullptr;
    std::string_view entries{};
    const Ref* stored_long_strings = nullptr;
    const PrivateNode* private_node = nullptr;

    size_t long_strings() const {
      if (private_node != nullptr) return private_node->long_strings.size();
      if (stored_long_strings == nullptr) return 0;
      return reinterpret_cast<const Ref*>(entries.data()) - stored_long_strings;
    }
  };
  // The way from a root to a leaf.
  struct Path {
    std::array<uint8_t, shm::kMaxLevels> indexes{};
    uint32_t depth = 0;
    Node leaf;
    const Child* link = nullptr;  // to the leaf
    uint32_t siblings = 0;        // how many children the leaf's parent has
  };
  // Where an entry is in a leaf, or would be.
  struct Place {
    Path path;
    bool found = false;
    uint32_t index = 0;
    uint32_t begin = 0;  // a byte offset in the leaf; equal to `end` if the entry is not found
    uint32_t end = 0;
    uint32_t first_long_string = 0;
    uint32_t long_strings = 0;
    shm::EntryString name{};  // only if the entry is found
    shm::EntryString value{};
    // In a list: the numbers of the entry before `begin` in this leaf, and of the entry at `begin`
    // if there is one.
    uint64_t number_before = shm::kNumberBeforeLeaf;
    uint64_t number = 0;
  };

  // Every descent starts here, so this is where a revision's lone leaf is linked into its tree.
  const Child& root_of(Tree tree) const;
  Node node_at(const Child& link) const;
  Node first_leaf_under(Node node) const;
  MemberString string_in(const Node& leaf, const shm::EntryString& string) const;
  Member member_in(const Node& leaf, const shm::EntryReader& entry) const;
  uint64_t hash_of(std::string_view name) const {
    return shm::hash_key(name, heap_->segment().hash_seed);
  }
  uint64_t order_of(Tree tree, const Node& leaf, const shm::EntryReader& entry) const;

  // `name` matters only between equal scores.
  Path path_to(Tree tree, uint64_t order, std::string_view name) const;
  Place place_by_name(std::string_view name) const;
  Place place_by_order(uint64_t order, std::string_view name = {}) const;
  Place place_at(size_t position) const;
  Member member_at(const Place& place) const;

  const Heap* heap_ = nullptr;
  Type type_ = Type::kHash;
  bool is_large_ = false;
  std::array<Child, 2> roots_{};    // by tree
  std::string_view small_entries_;  // a small collection's entries, read as a leaf whose ref is 0
  const std::vector<std::unique_ptr<PrivateNode>>* private_nodes_ = nullptr;
  // Points to this object while it is a Revision with a lone leaf that is not yet in its tree
  // (see revision.hpp). Null otherwise.
  Revision* unlinked_ = nullptr;

 private:
  // Fills in `place` from two readers of its leaf: `before` has stopped just before the entry at
  // the place, and `entry` has just read that entry.
  static void settle(Place& place, const shm::EntryReader& before, const shm::EntryReader& entry);
  bool visit_range(const Child& link, size_t first, size_t end, Direction direction,
                   const Visit& visit) const;
  bool precedes_first_under(const Child& link, uint64_t order, std::string_view name) const;
};

[[gnu::always_inline]] inline Collection::Node Collection::node_at(const Child& link) const {
  if (link.is_private != 0) {
    const PrivateNode& node = *(*private_nodes_)[link.ref];
    if (node.level == 0) return {0, node.entries, nullptr, node.entry_bytes(), nullptr, &node};
    return {node.level, static_cast<uint32_t>(node.children.size()), node.children.data()};
  }
  if (link.ref == 0) return {.count = link.members, .entries = small_entries_};
  // A stored node is one chunk with no key, so its state word gives its size and shape directly.
  const auto* item = heap_->at<shm::Item>(link.ref);
  const uint64_t state = peek(item->state);
  const auto shape = std::bit_cast<shm::Shape>(static_cast<uint32_t>(shm::access_of(state)));
  const auto* bytes = reinterpret_cast<const char*>(item + 1);
  if (shape.level != 0) return {shape.level, shape.entries, reinterpret_cast<const Child*>(bytes)};
  const size_t table_size = shape.long_strings * sizeof(Ref);
  return {.count = shape.entries,
          .entries = {bytes + table_size, shm::value_size_of(state) - table_size},
          .stored_long_strings = reinterpret_cast<const Ref*>(bytes)};
}

}  // namespace larder::store
