// The parts of large collections, once they are stored: freeing them, and finding their owners for
// compaction. All that is kept here is derived, and a successor rebuilds it.
#pragma once

#include <unordered_map>
#include <vector>

#include "daemon/store/collection.hpp"

namespace larder::store {

class Trees {
 public:
  explicit Trees(Heap& heap) : heap_(heap) {}

  // An id for a collection that becomes large under a key with this hash. It is never 0.
  uint64_t new_id(uint64_t hash) { return (serial_++ % 0xffff + 1) << 48 | hash; }
  // Must be called for each head that enters a dict.
  void note_head(const ItemView& head, uint64_t hash);
  // Calls visit(hash) for each key that may own the parts with this id, until it returns true.
  template <class Visit>
  bool for_each_owner(uint64_t id, Visit visit) const {
    if (visit(id & shm::kHashMask)) return true;
    for (auto [name, end] = renamed_.equal_range(id); name != end; ++name) {
      if (visit(name->second)) return true;
    }
    return false;
  }
  // The field under `head` that refers to `part`. Null if the part is another key's.
  const Ref* field_for(const ItemView& head, Ref part) const;

  // Frees an item that has left its dict. A large collection's parts become garbage, unless a
  // revision has inherited them.
  void release(Ref item, bool keeps_parts = false) {
    const ItemView view = view_item(heap_, item);
    if (view.type() == Type::kString && !view.chained()) [[likely]] {
      return heap_.free(item);
    }
    release_parts(item, keeps_parts);
    free_item(heap_, item);
  }
  // Frees a little garbage, and returns false if there is none. Garbage cannot be moved, since
  // nothing would update the references to it, so compaction must wait until it is all freed.
  bool dismantle_some();
  // Garbage still takes room in the heap, but no longer counts toward maxmemory.
  uint64_t garbage_bytes() const { return garbage_bytes_; }

  // A revision refers to stored parts, which compaction may move while room is made for it.
  void begin_noting_moves() { notes_moves_ = true; }
  void note_move(Ref from, Ref to);
  // Maps each part that has moved since begin_noting_moves() from its old place to its new one.
  std::unordered_map<Ref, Ref> end_noting_moves();

 private:
  [[gnu::noinline]] void release_parts(Ref item, bool keeps_parts);

  Heap& heap_;
  uint64_t serial_ = 0;
  // From ids to the hashes of their keys, for the collections that RENAME has given another key.
  std::unordered_multimap<uint64_t, uint64_t> renamed_;
  std::vector<Ref> garbage_;  // each stands for its whole subtree
  uint64_t garbage_bytes_ = 0;
  bool notes_moves_ = false;
  std::unordered_map<Ref, Ref> first_places_;  // a moved part's present place to its first
};

// Which traces of a killed daemon claim_parts() must tolerate.
enum class Leeway {
  kNone,
  kStaleCounts,  // killed while publishing a lone leaf; the counts are mended
  kSharedParts,  // killed in a batch, whose old and new versions share parts
};

// Claims each part under `head`, which is itself claimed already, and checks that the parts hold
// together, so that the daemon can trust them afterwards.
bool claim_parts(Heap& heap, Census& census, const ItemView& head, Leeway leeway);
// For the audit: whether a search for each member finds it where it lies. claim_parts()
// must have succeeded first.
bool is_in_order(const Heap& heap, const ItemView& head);

}  // namespace larder::store
