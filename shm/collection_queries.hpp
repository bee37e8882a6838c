// What a client's local reads ask of a collection. Like CollectionReader, these functions may be
// looking at garbage. Even then they terminate, and write only within the buffers they are given.
#pragma once

#include <span>

#include "shm/collection_reader.hpp"

namespace larder::shm {

// Returned instead of a size when there is no such field. A std::optional would be slower: it is
// stored in parts and loaded whole, which stalls the processor.
inline constexpr size_t kNoField = SIZE_MAX;

// Out of line, to leave the registers to the reads of small collections.
[[gnu::noinline]] inline size_t read_field_of_large(BucketVisit& visit, ItemView head,
                                                    std::string_view name, std::span<char> out) {
  CollectionReader hash(visit, head);
  size_t size = kNoField;
  hash.find(name, [&](const EntryReader& entry) {
    const StringReader value = hash.string(entry.value);
    size = value.size();
    if (value.size() <= out.size() && !value.copy(out.data())) visit.broken() = true;
  });
  return size;
}

// Finds a small hash's entries through its index. None of them has a long string.
class SmallHash {
 public:
  explicit SmallHash(const ItemView& head)
      : body_(small_body(head, Type::kHash)), index_(body_.entries.size()) {}

  // The field's entry, or null.
  const char* find(std::string_view name) const {
    const char* entry = entry_at(index_.candidate(body_.index, name, 0));
    return entry == nullptr || has_name(entry, name) ? entry : find_after_clash(*this, name);
  }

 private:
  static bool has_name(const char* entry, std::string_view name) {
    return static_cast<uint8_t>(*entry) == name.size() && same_name(entry + 1, name);
  }

  // Null past the last slot.
  const char* entry_at(size_t slot) const {
    if (slot >= body_.index.size() / sizeof(FieldIndex::Slot)) return nullptr;
    return body_.entries.data() + index_.offset_at(body_.index, slot);
  }

  // Out of line, so that the usual case, in which the first candidate matches, does not pay for
  // saving the registers that a loop needs.
  [[gnu::noinline]] static const char* find_after_clash(SmallHash hash, std::string_view name) {
    for (size_t slot = 0;; ++slot) {
      slot = hash.index_.candidate(hash.body_.index, name, slot);
      const char* entry = hash.entry_at(slot);
      if (entry == nullptr || has_name(entry, name)) return entry;
    }
  }

  SmallBody body_;
  FieldIndex index_;
};

// The size of the hash's field of this name, or kNoField. Copies the value to `out` if it fits.
inline size_t read_field(BucketVisit& visit, const ItemView& head, std::string_view name,
                         std::span<char> out) {
  // Prefetch before the head's size is known, so that all its cache lines are fetched at once.
  prefetch_lines<128, 768>(head.inline_bytes());
  if (small_size(head) == 0) {
    // The out-of-line call gets a copy, so that the caller's visit can stay in registers.
    BucketVisit copy = visit;
    const size_t size = read_field_of_large(copy, head, name, out);
    visit.broken() = copy.broken();
    return size;
  }
  const char* entry = SmallHash(head).find(name);
  if (entry == nullptr) return kNoField;
  const char* value = entry + 1 + name.size();
  const size_t size = static_cast<uint8_t>(*value);
  if (size <= out.size()) std::copy_n(value + 1, size, out.data());
  return size;
}

inline bool has_member(BucketVisit& visit, const ItemView& head, std::string_view name) {
  return CollectionReader(visit, head).find(name, [](const EntryReader&) {});
}

inline std::optional<double> read_score(BucketVisit& visit, const ItemView& head,
                                        std::string_view name) {
  std::optional<double> score;
  CollectionReader(visit, head).find(name, [&](const EntryReader& entry) {
    score = score_of_order(entry.value.score_order());
  });
  return score;
}

// Goes through all of a hash's names and values in turn, or a set's members. First it calls
// start(strings) with the most that there can be. Then, for no more than that many, it calls
// place(size), which gives where to copy the string, or null to skip it.
template <class Start, class Place>
void read_whole(BucketVisit& visit, const ItemView& head, Start start, Place place) {
  CollectionReader collection(visit, head);
  const bool has_values = head.type() == Type::kHash;
  const size_t members = collection.most_members();
  start(has_values ? 2 * members : members);
  const auto take = [&](const EntryString& string) {
    const StringReader bytes = collection.string(string);
    char* const out = place(bytes.size());
    if (out != nullptr && !bytes.copy(out)) visit.broken() = true;
  };
  size_t seen = 0;
  uint64_t cursor = 0;
  do {
    cursor = collection.read_leaf(cursor, [&](const EntryReader& entry) {
      if (++seen > members) return false;
      take(entry.name);
      if (has_values) take(entry.value);
      return true;
    });
    // Checking after each leaf abandons a lost race at once, not after a million more members.
  } while (cursor != 0 && seen <= members && visit.saw_whole_items());
  visit.broken() |= seen == 0 || seen > members;
}

}  // namespace larder::shm
