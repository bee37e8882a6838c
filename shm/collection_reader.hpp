// The reader's half for a collection. Like the rest of a BucketVisit it may be looking at garbage:
// it stays within bounds, and what it gives is true only if saw_whole_items() says so afterwards.
#pragma once

#include <optional>

#include "shm/collection.hpp"
#include "shm/lookup.hpp"

namespace larder::shm {

// A member's name or value.
class StringReader {
 public:
  explicit StringReader(std::string_view bytes) : bytes_(bytes) {}
  explicit StringReader(const ItemView& long_string) : long_string_(long_string) {}

  size_t size() const { return long_string_ ? long_string_->value_size() : bytes_.size(); }

  // These two return false if a long string's chain of pieces leads outside the segment.
  template <class Visit>
  bool for_each_stretch(Visit visit) const {
    if (long_string_)
      return long_string_->for_each_stretch(long_string_->key_size(), size(), visit);
    visit(bytes_);
    return true;
  }
  bool copy(char* out) const {
    return for_each_stretch([&](std::string_view bytes) { out += bytes.copy(out, bytes.size()); });
  }

  bool equals(std::string_view wanted, bool& broken) const {
    if (size() != wanted.size()) return false;
    return long_string_ ? long_string_->matches(long_string_->key_size(), wanted, broken)
                        : same_name(bytes_.data(), wanted);
  }

 private:
  std::string_view bytes_;
  std::optional<ItemView> long_string_;
};

class CollectionReader {
 public:
  // `head` is a collection that `visit` has found.
  CollectionReader(BucketVisit& visit, const ItemView& head)
      : visit_(visit), head_(head), type_(head.type()) {}

  // An upper bound. A large collection's count is updated just after a new leaf is published, so a
  // reader may see a count that is one too low or one too high.
  size_t most_members() const {
    const size_t small = small_size(head_);
    return small != 0 ? small : std::min<size_t>(roots_of(head_).members, kMaxMembers) + 1;
  }

  // Calls found(entry) if a hash, a set or a sorted set has this name.
  template <class Found>
  bool find(std::string_view name, Found found) {
    const bool is_small = small_size(head_) != 0;
    EntryReader entry(type_, is_small ? small_entries(head_)
                                      : open_leaf(hash_key(name, visit_.segment().hash_seed)));
    const size_t size = std::min<size_t>(name.size(), kLongString);
    while (entry.next()) {
      if (entry.name.size == size && string(entry.name).equals(name, visit_.broken())) {
        found(entry);
        return true;
      }
    }
    return false;
  }

  // Calls visit(entry) for each entry of one leaf, until it returns false. Start with cursor 0,
  // and go on with the cursor returned until that is 0 again. Cursors stay valid while the
  // collection changes: a member that is there throughout is visited at least once. Only a list
  // is visited in order.
  template <class Visit>
  uint64_t read_leaf(uint64_t cursor, Visit visit) {
    next_cursor_ = 0;
    EntryReader entry(type_, small_size(head_) != 0 ? small_entries(head_) : open_leaf(cursor));
    while (entry.next() && visit(entry)) {
    }
    visit_.broken() |= next_cursor_ != 0 && next_cursor_ <= cursor;
    return visit_.broken() ? 0 : next_cursor_;
  }

  // Reads the name or the value of the entry that is being visited.
  StringReader string(const EntryString& string) {
    if (!string.is_long()) [[likely]] {
      return StringReader(string.short_bytes());
    }
    visit_.broken() |= string.long_index >= long_string_count_;
    const Ref ref = visit_.broken() ? 0 : load_ref(long_strings_[string.long_index]);
    return ref != 0 && visit_.in_bounds(ref) ? StringReader(visit_.view(ref)) : StringReader("");
  }

 private:
  // The entries of the leaf that `order` belongs to.
  std::string_view open_leaf(uint64_t order) {
    const Ref* field = root_field(head_, type_ == Type::kList ? kByOrder : kByName);
    for (uint32_t depth = 0; field != nullptr && depth < kMaxLevels; ++depth) {
      const Ref ref = load_ref(*field);
      if (!visit_.in_bounds(ref)) break;
      prefetch_node(visit_.segment(), ref);
      const ItemView node = visit_.view(ref);
      if (node.type() != Type::kNode || node.chained()) break;
      const Shape shape = shape_of(node);
      if (shape.level == 0) {
        const size_t table_size = shape.long_strings * sizeof(Ref);
        if (table_size > node.value_size()) break;
        long_strings_ = reinterpret_cast<const Ref*>(node.inline_bytes());
        long_string_count_ = shape.long_strings;
        return {node.inline_bytes() + table_size, node.value_size() - table_size};
      }
      const auto* children = reinterpret_cast<const Child*>(node.inline_bytes());
      const auto count = static_cast<uint32_t>(node.value_size() / sizeof(Child));
      const uint32_t index = child_for(children, count, order);
      if (index + 1 < count) next_cursor_ = children[index + 1].order;
      field = &children[index].ref;
    }
    visit_.broken() = true;
    return {};
  }

  BucketVisit& visit_;
  const ItemView& head_;
  Type type_;
  // These describe the leaf that open_leaf() opened last.
  const Ref* long_strings_ = nullptr;
  uint32_t long_string_count_ = 0;
  uint64_t next_cursor_ = 0;
};

}  // namespace larder::shm
