// How hashes, sets, sorted sets and lists lie in the segment. All four are sequences of entries.
//
// A collection's own item is called its head. It holds the key and then a HeadPrefix. In a small
// collection the entries follow the prefix, and in a hash a FieldIndex comes before them. In a
// large collection the prefix is followed by Roots, which lead to B+trees of nodes:
//
//   by name    a hash, a set and a sorted set    leaves divided by the hash of each name
//   by order   a sorted set and a list           sorted by score and name, or by number
//
// A write takes effect by swinging one reference. Usually that is the key's reference, to a new
// head with new nodes along each path that the write touched. If the write changes one member in
// one leaf, it is the parent's reference to that leaf. Compaction swings one reference too, to a
// copy of a part. Nothing else changes in place but the counts above a new leaf. So the version of
// the key's bucket protects a whole tree, just as it protects a string.
#pragma once

#include <bit>
#include <cstring>
#include <string_view>

#include "shm/field_index.hpp"
#include "shm/item_view.hpp"

namespace larder::shm {

inline constexpr size_t kMaxNameSize = size_t{64} << 10;  // of a field or a member
inline constexpr size_t kMaxMembers = (size_t{1} << 31) - 1;

constexpr bool is_collection(Type type) { return type >= Type::kHash && type <= Type::kList; }

// As Redis's TYPE gives it.
constexpr std::string_view name_of(Type type) {
  constexpr std::array<std::string_view, 5> kNames{"string", "hash", "set", "zset", "list"};
  return kNames[static_cast<size_t>(type)];
}

enum Tree : uint8_t { kByName, kByOrder };

// The tree that gives members their positions. A small collection is one leaf of it.
constexpr Tree main_tree_of(Type type) { return type >= Type::kSortedSet ? kByOrder : kByName; }

// ---- Heads ----

// The state word of a head that is not chained has no room for the value's size: it holds the
// type's code and the key's size. So the value's size is kept here.
struct HeadPrefix {
  uint16_t value_size;  // this prefix included
  uint16_t entries;     // 0 in a large collection
};

// The last bytes of a large collection's head. They lie at a multiple of 8 bytes from the
// start of the key.
struct Roots {
  // Every part of the collection stores this id in its `deadline` field. The low 48 bits are the
  // hash of the key that the collection had when it became large. The high 16 tell it apart from
  // earlier collections under that key.
  uint64_t id = 0;
  uint64_t charge = 0;  // what the parts count toward maxmemory
  uint64_t members = 0;
  std::array<Ref, 2> trees{};  // 0 for a tree that the type does not have
};
static_assert(sizeof(Roots) == 32 && kPieceCapacity % alignof(Roots) == 0);

// Acquire: pairs with publish() of a moved part, whose bytes come next.
inline Ref load_ref(const Ref& field) { return __atomic_load_n(&field, __ATOMIC_ACQUIRE); }

// Where a field of Roots lies. Null if the head is garbage.
inline const char* roots_field(const ItemView& head, size_t offset) {
  const size_t size = head.key_size() + head.value_size();
  const char* field = nullptr;
  if (size < sizeof(Roots) || size % alignof(Roots) != 0) return nullptr;
  const bool whole = head.for_each_stretch(size - sizeof(Roots) + offset, 1,
                                           [&](std::string_view bytes) { field = bytes.data(); });
  return whole ? field : nullptr;
}

inline const Ref* root_field(const ItemView& head, Tree tree) {
  return reinterpret_cast<const Ref*>(
      roots_field(head, offsetof(Roots, trees) + tree * sizeof(Ref)));
}

// How many entries lie in the head itself: none, if the collection is large.
inline uint32_t small_size(const ItemView& head) {
  if (head.chained() || head.value_size() < sizeof(HeadPrefix)) return 0;
  HeadPrefix prefix{};
  std::memcpy(&prefix, head.inline_bytes() + head.key_size(), sizeof prefix);
  return prefix.entries;
}

constexpr size_t index_size_of(Type type, size_t entries) {
  return type == Type::kHash ? entries * sizeof(FieldIndex::Slot) : 0;
}

// What follows the prefix in a small collection's head.
struct SmallBody {
  std::string_view index;
  std::string_view entries;
};

inline SmallBody small_body(const ItemView& head, Type type) {
  const char* start = head.inline_bytes() + head.key_size() + sizeof(HeadPrefix);
  const size_t size = head.value_size() - sizeof(HeadPrefix);
  const size_t index_size = std::min(index_size_of(type, small_size(head)), size);
  return {{start, index_size}, {start + index_size, size - index_size}};
}

inline std::string_view small_entries(const ItemView& head) {
  return small_body(head, head.type()).entries;
}

inline bool is_large(const ItemView& item) {
  return is_collection(item.type()) && small_size(item) == 0;
}

// `head` is a large collection's. A concurrent reader must load the references through
// root_field(), and not use the copies in the result.
inline Roots roots_of(const ItemView& head) {
  Roots roots{};
  const size_t size = head.key_size() + head.value_size();
  if (size < sizeof roots) return roots;
  if (head.chained()) [[unlikely]] {
    Roots joined{};
    head.copy(size - sizeof joined, sizeof joined, reinterpret_cast<char*>(&joined));
    return joined;
  }
  std::memcpy(static_cast<void*>(&roots), head.inline_bytes() + size - sizeof roots, sizeof roots);
  return roots;
}

// ---- Parts ----

// A part is an item of type kNode or kLongString. It stores its Shape in place of an access word.
struct Shape {
  uint32_t entries : 12 = 0;  // in an inner node, its children
  uint32_t long_strings : 12 = 0;
  uint32_t level : 4 = 0;  // 0 for a leaf
  uint32_t tree : 1 = 0;
  uint32_t type : 3 = 0;  // of the collection
};
static_assert(sizeof(Shape) == 4);

inline constexpr uint32_t kMaxLevels = 16;

inline Shape shape_of(const ItemView& part) {
  return std::bit_cast<Shape>(static_cast<uint32_t>(part.access()));
}

// An inner node's value is an array of Child. A leaf's value is the references to its long strings,
// in the order of their entries, and then the entries. The key of a long string's item is the order
// of the entry that it belongs to.
struct Child {
  // An entry's order is what its tree sorts it by: the hash of its name, its score or its number.
  // Entries under this child have this order or more, and entries under earlier children have less;
  // only equal scores can lie on both sides. The field means nothing in a node's first child.
  uint64_t order = 0;
  uint32_t members : 31 = 0;
  uint32_t is_private : 1 = 0;  // never in the segment; see daemon/store/revision.hpp
  Ref ref = 0;
};
static_assert(sizeof(Child) == 16);

template <size_t kBegin, size_t kEnd>
void prefetch_lines(const char* bytes) {
#pragma GCC unroll 16
  for (size_t offset = kBegin; offset < kEnd; offset += 64) __builtin_prefetch(bytes + offset);
}

// Each load from a node depends on the one before, so without this its cache lines would be fetched
// one at a time.
inline void prefetch_node(const Header& segment, Ref node) {
  prefetch_lines<0, 1024>(at<char>(segment, node));
}

// The last of `count` children that may hold `order`. It has no branch to mispredict.
inline uint32_t child_for(const Child* children, uint32_t count, uint64_t order) {
  uint32_t index = 0;
  for (; count > 1; count -= count / 2) {
    index += children[index + count / 2].order <= order ? count / 2 : 0;
  }
  return index;
}

// ---- Entries ----
//
//   hash         name, value
//   set          name
//   sorted set   name, and a value that is its score's order, big-endian, less trailing zeros
//   list         value; before it kNumberFollows and 8 bytes, unless its number is the usual one
//
// A short string is one byte of size and then its bytes. A long string is the byte kLongString
// alone, and its bytes are in an item of their own.

inline constexpr uint8_t kMaxShortString = 253;
inline constexpr uint8_t kLongString = 254;
inline constexpr uint8_t kNumberFollows = 255;

// A list's elements have rising numbers, which stay the same while other elements come and go, so
// that a journal can name an element by its number. The usual number, which is not stored, is
// kNumberStep above that of the entry before, or above kNumberBeforeLeaf for a leaf's first entry.
// The gaps leave room for LINSERT.
inline constexpr uint64_t kNumberStep = uint64_t{1} << 16;
inline constexpr uint64_t kNumberBeforeLeaf = uint64_t{1} << 63;

inline constexpr uint64_t kOrderOfZero = uint64_t{1} << 63;

// Orders compare as their scores do, and 0.0 and -0.0 have the same order. `score` is not NaN.
constexpr uint64_t order_of_score(double score) {
  const auto bits = std::bit_cast<uint64_t>(score);
  return bits < kOrderOfZero ? kOrderOfZero + bits : kOrderOfZero - (bits - kOrderOfZero);
}

constexpr double score_of_order(uint64_t order) {
  return std::bit_cast<double>(order >= kOrderOfZero ? order - kOrderOfZero
                                                     : kOrderOfZero + (kOrderOfZero - order));
}

// The names that a program asks for vary in size, which would make a branch on the size hard to
// predict. So four overlapping words compare any name of 4 to 16 bytes on a single path.
inline bool same_name(const char* bytes, std::string_view wanted) {
  const size_t size = wanted.size();
  if (size < 4 || size > 16) return same_bytes(bytes, wanted);
  const auto difference = [&](size_t offset) {
    std::array<uint32_t, 2> words{};
    std::memcpy(words.data(), bytes + offset, sizeof words[0]);
    std::memcpy(&words[1], wanted.data() + offset, sizeof words[1]);
    return words[0] ^ words[1];
  };
  const size_t step = size / 8 * 4;
  return (difference(0) | difference(step) | difference(size - 4 - step) | difference(size - 4)) ==
         0;
}

struct EntryString {
  const char* bytes = nullptr;
  uint32_t size = 0;        // or kLongString
  uint32_t long_index = 0;  // how many long strings come before it in the leaf

  bool is_long() const { return size == kLongString; }
  std::string_view short_bytes() const { return {bytes, size}; }

  // Decodes the score in a sorted set's value. It loads 8 bytes even if the value is shorter.
  uint64_t score_order() const {
    uint64_t word = 0;
    std::memcpy(&word, bytes, sizeof word);
    if constexpr (std::endian::native == std::endian::little) word = __builtin_bswap64(word);
    return size >= sizeof word ? word : word & ~(~uint64_t{0} >> (8 * size));
  }
};

// Goes through a leaf's entries. If they are garbage it strays past their end by less than 1 KiB.
class EntryReader {
 public:
  EntryReader(Type type, std::string_view entries)
      : type_(type), at_(entries.data()), end_(at_ + entries.size()) {}

  // Moves to the next entry, if there is one.
  bool next() {
    if (at_ >= end_) return false;
    if (type_ == Type::kList) {
      number += kNumberStep;
      if (static_cast<uint8_t>(*at_) == kNumberFollows) {
        std::memcpy(&number, at_ + 1, sizeof number);
        at_ += 1 + sizeof number;
      }
    } else {
      name = take_string();
    }
    if (type_ != Type::kSet) value = take_string();
    return true;
  }

  // Where the next entry starts, and how many long strings come before that.
  const char* position() const { return at_; }
  uint32_t long_strings() const { return long_strings_; }

  EntryString name;
  EntryString value;
  uint64_t number = kNumberBeforeLeaf;

 private:
  EntryString take_string() {
    const EntryString string{at_ + 1, static_cast<uint8_t>(*at_), long_strings_};
    if (string.is_long()) [[unlikely]] {
      ++long_strings_;
      ++at_;
    } else {
      at_ += 1 + string.size;
    }
    return string;
  }

  Type type_;
  const char* at_;
  const char* end_;
  uint32_t long_strings_ = 0;
};

// Calls visit(slot) for each slot of the index of a small hash with these entries.
template <class Visit>
void for_each_index_slot(std::string_view entries, Visit visit) {
  const FieldIndex index(entries.size());
  for (EntryReader entry(Type::kHash, entries); entry.next();) {
    visit(index.slot_for(entry.name.short_bytes(), entry.name.bytes - 1 - entries.data()));
  }
}

}  // namespace larder::shm
