// The memory that one write has gathered so far, when finding all of it would take too long for one
// turn of the loop. Other writes go on between its slices, and make room of their own.
//
// Nothing that a reservation holds can be reached from the dicts, so after a kill the next daemon
// simply finds that memory free.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "daemon/store/change.hpp"
#include "daemon/store/clock.hpp"
#include "daemon/store/items.hpp"
#include "daemon/store/room_plan.hpp"

namespace larder::store {

class Keyspace;

class Reservation {
 public:
  // After starting afresh this often, a write is finished in one go, however long that takes.
  static constexpr int kMaxRestarts = 3;

  Reservation(Keyspace& keyspace, const Clock& clock) : keyspace_(keyspace), clock_(clock) {}
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() { reset(); }

  // Names the write's key and the keys that it reads. They are not evicted to make room for this
  // write while other keys can be. Otherwise a long APPEND could evict its own value, and then find
  // nothing to append to.
  void spare(const Key& key, std::span<const Key> sources) {
    spared_in_a_row_ = 0;
    spared_.clear();
    spared_.emplace_back(key.database, key.hash);
    if (sources.empty()) return;
    for (const Key& source : sources) spared_.emplace_back(source.database, source.hash);
    std::ranges::sort(spared_);
  }

  // After Refusal::kNotYet: does a slice of the work. True if the commit should be tried again.
  bool advance();
  // Gives everything back, for a write whose value has changed.
  void restart();
  // Gives everything back, and is ready for another write.
  void reset();

  // After a write that was done in one turn.
  bool needs_reset() const { return queued_ || spared_.size() > kMostKeptNames; }
  bool is_out_of_restarts() const { return restarts_ >= kMaxRestarts; }

 private:
  friend Keyspace;

  using Name = std::pair<int, uint64_t>;  // a key's database and hash

  // `spared_` keeps its memory for the next write if it has room for no more names than this.
  static constexpr size_t kMostKeptNames = 64;

  // Long writes gather memory one at a time, in order. Together they would evict for all their
  // values at once, even if each replaces the last. True if this one is first.
  bool join_queue();
  // Keeps the room that has been made so far from other writes, until give_back().
  void hold(const Ceilings& ceilings);
  // Frees all that it holds but the draft.
  void give_back();
  // Frees pages that it holds, until the heap has this many free. False if it has freed none.
  bool release_pages_until(uint64_t free_pages);
  void drop_draft();
  // Copies a slice of a long item into pages of its own. True once the rest is short.
  bool extend_draft(const ItemParts& parts);
  // Makes the draft's pieces ordinary chunks, for the item to go on from.
  PartialChain take_draft();

  Keyspace& keyspace_;
  const Clock& clock_;
  std::vector<Name> spared_;    // sorted
  size_t spared_in_a_row_ = 0;  // as the last turn left it
  std::optional<Needs> unmet_;  // less the draft's pages
  int restarts_ = 0;
  bool queued_ = false;
  size_t times_awaited_ = 0;  // by the rest of the queue, since its own last turn
  int partition_ = kSharedPartition;
  // The bytes that it holds count as used, in the whole and in its partition. A key that moves in
  // from another partition needs room only in this one.
  uint64_t bytes_ = 0;
  uint64_t bytes_in_partition_ = 0;
  std::vector<uint32_t> free_pages_;
  uint64_t pages_held_before_ = 0;  // when this turn began
  std::vector<uint32_t> draft_pages_;
  PartialChain draft_;
};

}  // namespace larder::store
