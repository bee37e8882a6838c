// The next version of a collection, in private memory until a commit builds it.
//
// It copies each node that it changes, once, and goes on referring to the other nodes in the
// segment. So it knows exactly how much memory it needs before it takes any, and abandoning it
// costs nothing. Any commit other than its own makes it invalid.
//
// Most writes change one member, in one leaf that needs no split or merge. That leaf is called a
// lone leaf. Copying the nodes above it would be most of the write's cost, so that is put off until
// something else is read or edited. If nothing is, the commit just swings the parent's reference to
// the new leaf, as compaction would.
#pragma once

#include <memory_resource>
#include <span>
#include <unordered_map>

#include "daemon/store/change.hpp"
#include "daemon/store/collection.hpp"

namespace larder::store {

// A change to one member, which gives the same result however often it is applied. `name` says
// which member, or in a list `number` does. The fields mean what they do in a Member.
struct Edit {
  std::string_view name{};
  std::string_view value{};
  uint64_t number = 0;
  bool removes = false;
  bool is_new = false;  // set in Revision::edits(), if the member was absent before
};

class Revision : public Collection, public std::enable_shared_from_this<Revision> {
 public:
  enum class Effect { kNone, kAdded, kChanged, kRemoved };
  // Why the revision cannot be committed. After a fault, edits that put a member do nothing.
  enum class Fault {
    kNone,
    kNameTooLong,
    kValueTooLong,
    kTooManyEdits,
    kTooManyMembers,
    kHashClash
  };

  // The limit of edit_bytes(). Like a transaction's limit, it keeps one frame within what
  // the journal can take.
  static constexpr size_t kMaxEditBytes = size_t{200} << 20;
  // What an edit with these sizes adds to edit_bytes().
  static constexpr size_t bytes_of_edit(size_t name_size, size_t value_size) {
    constexpr size_t kBytesPerEdit = 16;  // the most that a journal adds to the two sizes
    return name_size + value_size + kBytesPerEdit;
  }

  explicit Revision(const Heap& heap);
  Revision(const Revision&) = delete;
  Revision& operator=(const Revision&) = delete;

  // Each of these discards the previous revision, and keeps only its buffers for reuse.
  void start_empty(Type type);
  void start_from(const Key& origin, const ItemView& head);

  // ---- Editing. Each copies the bytes that it is given. ----

  Effect apply(const Edit& edit) { return apply(edit, nullptr); }
  Effect put(std::string_view name, std::string_view value = {}) { return apply({name, value}); }
  Effect put_score(std::string_view name, double score) {
    return apply({.name = name, .number = shm::order_of_score(score)});
  }
  bool remove(std::string_view name) {
    return apply({.name = name, .removes = true}) == Effect::kRemoved;
  }
  // Adds members of another collection of this type, by position. A list's keep their numbers.
  void put_all(const Collection& other, size_t first, size_t count);
  void put_all(const Collection& other) { put_all(other, 0, other.size()); }
  void remove_range(size_t first, size_t count);
  // Visits the member before removing it, so that a pop need not search for it twice.
  void remove_at(size_t position, const Visit& visit);
  // Only for a list. To insert at size() is to append.
  void insert_at(size_t position, std::string_view value);
  void replace_at(size_t position, std::string_view value);

  Fault fault() const { return fault_; }
  // The edits that had an effect, in order.
  std::span<const Edit> edits() const { return edits_; }
  // The sum of bytes_of_edit() over edits().
  size_t edit_bytes() const { return edit_bytes_; }
  size_t memory() const;
  // Undoes all edits but the first `count`, by starting again and reapplying those.
  void rewind(size_t count);

  // Copies the path to the lone leaf, if there is one. Reading and editing do so by themselves.
  void link_lone_leaf();

  // ---- For the commit and its listeners ----

  // The stored key that it started from, if any. The batch must replace or remove that key too.
  const Key* origin() const { return has_origin_ ? &origin_ : nullptr; }
  // Whether `key` holds this revision once edits() are applied to what it held before.
  bool continues(const Key& key) const {
    return has_origin_ && key.database == origin_.database && key.bytes == origin_.bytes;
  }
  // If the revision is stored under a key other than its origin, what the origin counts
  // toward maxmemory. Otherwise 0.
  size_t renamed_bytes(const Key& key) const {
    return has_origin_ && !continues(key) ? origin_charge_ : 0;
  }
  // About how many bytes a journal needs to record storing this revision under `key`.
  size_t bytes_to_record(const Key& key) const { return edit_bytes_ + renamed_bytes(key); }

  struct Cost {
    uint64_t bytes = 0;  // of what build() allocates
    uint64_t items = 0;
  };
  Cost cost_under(const Key& key);
  // What the origin's parts that the revision still uses count toward maxmemory.
  uint64_t kept_bytes() const { return start_.charge - replaced_bytes_; }
  // Whether the revision takes over the origin's parts, and which of them it no longer uses.
  bool inherits_parts() const { return start_.id != 0; }
  std::span<const Ref> replaced_parts() const { return replaced_; }
  // Updates the revision's references to parts that compaction has moved.
  void follow(const std::unordered_map<Ref, Ref>& moves);
  // Copies the revision into the segment, and returns its head. The heap must have room for
  // cost_under(key). `new_id` becomes the id of a collection that has just become large.
  Ref build(Heap& heap, const Key& key, int64_t deadline, uint64_t new_id);

  bool has_lone_leaf() const { return unlinked_ != nullptr; }
  int64_t origin_deadline() const { return origin_deadline_; }
  // In place of build(): puts the lone leaf into the origin's tree, where readers find it at once.
  // Returns by how much the collection's charge has grown.
  int64_t publish_lone_leaf(Heap& heap, const ItemView& head);

 private:
  // The private nodes on a path, from the root down.
  using Spine = std::array<PrivateNode*, shm::kMaxLevels + 1>;
  // Which end of its tree an entry has been added at, if either.
  enum class Edge { kNone, kFront, kBack };
  struct LooseEntry;
  struct ChangedLeaf {
    std::array<uint8_t, shm::kMaxLevels> indexes{};  // as in a Path
    uint32_t depth = 0;
    Ref node = 0;   // an index into `nodes_`
    int added = 0;  // how many members it has gained: -1, 0 or 1
  };

  // revision.cpp
  void restart();
  std::string_view keep(std::string_view bytes);
  Fault fault_in(const Edit& edit) const;
  // In a list, `place` may give the edit's place, which saves looking for it again.
  Effect apply(const Edit& edit, const Place* place);
  Effect perform(const Edit& edit, const Place* place = nullptr);
  Effect edit_by_name(const Edit& edit);
  Effect edit_score(const Edit& edit);
  Effect edit_list(const Edit& edit, const Place& place);
  void remove_from(const Place& place);
  void become_large();
  void renumber_around(size_t position);

  // revision_leaves.cpp
  void splice(Tree tree, const Place& place, const Edit& edit);
  Spine link_leaf(Tree tree, const ChangedLeaf& leaf);
  void encode(Tree tree, const Place& place, const Edit& edit, PrivateNode& leaf);
  void drop(Ref part);

  // revision_balance.cpp
  Child new_node(uint32_t level);
  PrivateNode& own(Child& link);
  bool needs_rebalancing(const Path& path, const Child& leaf, bool has_shrunk) const;
  void rebalance(Tree tree, const Path& path, const Spine& spine, Edge edge, bool has_shrunk);
  bool is_overfull(const PrivateNode& node, bool is_root) const;
  static ptrdiff_t split_point(size_t count, Edge edge);
  void split(Tree tree, PrivateNode& parent, size_t index, Edge edge);
  void split_leaf(Tree tree, PrivateNode& left, Child& right_link, Edge edge);
  bool are_sparse(const Child& link, const Child& neighbour) const;
  void merge_if_sparse(Tree tree, PrivateNode& parent, size_t index);
  void take_apart(Tree tree, const PrivateNode& leaf, bool needs_order,
                  std::vector<LooseEntry>& entries) const;
  void fill(PrivateNode& leaf, std::span<const LooseEntry> entries) const;

  // revision_build.cpp
  size_t head_value_size(const Key& key) const;
  Ref build_node(Heap& heap, Tree tree, const Child& link, uint64_t id);

  // What it started from.
  bool has_origin_ = false;
  Key origin_;
  std::string origin_bytes_;
  uint64_t origin_charge_ = 0;
  int64_t origin_deadline_ = 0;
  shm::Roots start_{};
  std::string_view start_entries_;

  std::vector<std::unique_ptr<PrivateNode>> nodes_;  // a private link's `ref` indexes this
  size_t used_nodes_ = 0;
  ChangedLeaf lone_leaf_;
  std::vector<Ref> replaced_;
  uint64_t replaced_bytes_ = 0;
  Fault fault_ = Fault::kNone;

  std::vector<Edit> edits_;
  size_t edit_bytes_ = 0;
  size_t kept_strings_ = 0;  // bytes
  std::array<std::byte, 256> first_strings_;
  std::pmr::monotonic_buffer_resource strings_{first_strings_.data(), first_strings_.size()};
};

// The stored key that the change's revision started from, if there is one.
inline const Key* origin_of(const Change& change) {
  const bool is_revised = change.kind == Change::kPut && change.revision != nullptr;
  return is_revised ? change.revision->origin() : nullptr;
}

}  // namespace larder::store
