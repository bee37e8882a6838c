// The sixteen databases, and the one path by which they change. Free of I/O, and for one thread.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "daemon/store/change.hpp"
#include "daemon/store/clock.hpp"
#include "daemon/store/dict.hpp"
#include "daemon/store/reservation.hpp"
#include "daemon/store/revision.hpp"

namespace larder::store {

// The memory that format_segment() needs.
inline constexpr uint64_t kEmptySegmentSize = 2 * shm::kPageSize;

// Makes zeroed memory an empty segment.
void format_segment(shm::Header& segment, uint64_t id, uint64_t capacity, uint64_t hash_seed);

// Why a batch was not applied. Unless it has waited with a reservation, it has evicted nothing.
struct Refusal {
  enum Reason : uint8_t {
    kTooLarge,       // it would not fit even if no other key were there
    kOverMaxmemory,  // the policy cannot evict enough
    kSegmentFull,    // the memory behind the segment has run out
    kNotYet,         // its reservation needs more turns
  };

  Refusal(Reason why, std::optional<uint8_t> where = {}) : reason(why), partition(where) {}
  bool operator==(Reason other) const { return reason == other; }

  Reason reason;
  // Set if the limit in the way is this partition's, and not maxmemory as a whole.
  std::optional<uint8_t> partition;
};

class Keyspace {
 public:
  struct Statistics {
    uint64_t expired = 0;
    uint64_t evicted = 0;
    uint64_t changes = 0;
    uint64_t unrecorded_batches = 0;  // see commit()
    uint64_t moved_chunks = 0;
    uint64_t peak_memory = 0;
    // By database: the keys that were evicted, and the writes that were refused for memory.
    std::array<uint64_t, shm::kDatabases> evicted_in{};
    std::array<uint64_t, shm::kDatabases> refused_in{};
  };

  // Takes over a segment, new or left at any instruction by a dead daemon, while clients read it.
  // Its memory is backed to a page past its high-water mark. Fails if it does not hold together.
  static Result<std::unique_ptr<Keyspace>> open(shm::Header& segment, Backing& backing);

  // The first commit needs a policy and limits. After a limit is lowered, step() does the evicting.
  void set_policy(Policy& policy) { policy_ = &policy; }
  void set_partitions(const Partitions& partitions);
  // The databases that have limits of their own keep them.
  void set_maxmemory(uint64_t bytes);
  // Unless this is turned off, a full tmpfs makes a write evict as maxmemory would.
  void set_evicts_for_full_tmpfs(bool evicts) { evicts_for_full_tmpfs_ = evicts; }
  void add_listener(Listener& listener) { listeners_.push_back(&listener); }
  void remove_listener(Listener& listener) { std::erase(listeners_, &listener); }

  // One command, or one batch of them, uses one "now". A key is alive at its deadline.
  void set_now(int64_t unix_ms) { now_ = unix_ms; }
  int64_t now() const { return now_; }
  bool is_expired(const ItemView& item) const { return item.deadline() < now_; }

  // ---- Reading ----

  Key key(int database, std::string_view bytes) const {
    return {database, bytes, shm::hash_key(bytes, segment_.hash_seed)};
  }
  // Deletes the key if it has expired.
  Slot find(const Key& key);
  ItemView view(Ref item) const { return view_item(heap_, item); }
  ItemView view(Slot slot) const { return view(slot.item()); }
  // For reading collections, and for making revisions of them.
  const Heap& heap() const { return heap_; }
  uint64_t hash_of(const ItemView& item) const { return hash_of_item(heap_, item); }

  int table_of(int database) const { return shm::table_of(peek(segment_.order), database); }
  int database_of(int table) const;
  Dict& dict(int database) { return dicts_[table_of(database)]; }
  const Dict& dict(int database) const { return dicts_[table_of(database)]; }
  shm::Header& segment() const { return segment_; }

  int64_t fresh_until(int database) const { return peek(segment_.fresh_until[database]); }
  // Whether the database holds copies of an upstream's keys. Copies are never saved.
  bool holds_copies(int database) const { return fresh_until(database) != shm::kNoUpstream; }

  // ---- Writing ----

  // Makes room, builds the items, and then applies the batch in order. After a crash all of it is
  // there or none. It holds puts, removals and new deadlines, and each key has only one kind.
  //
  // A revision's origin is never evicted for it.
  //
  // A batch that puts nothing evicts nothing and is never refused, since deleting is how a full
  // cache gets room. If there is none even to write its steps down, a kill can leave it half done.
  //
  // Given a reservation, it works for about a millisecond at most before it starts on the batch,
  // and may say kNotYet. Then advance() the reservation, and try again with the same keys. If a
  // long value has changed meanwhile, restart() the reservation first.
  std::optional<Refusal> commit(std::span<Change> batch, Reservation* reservation = nullptr);
  // For the policy: whether the write in hand reads or renews this key, which should then go last.
  bool is_spared(int database, uint64_t hash) const;
  // The same for a victim that the policy has chosen. It also counts how many were spared in a row.
  bool spares(int database, Slot victim);

  // None of these needs memory.
  [[gnu::noinline]] void remove(int database, Slot slot, Cause cause);
  void set_deadline(const Key& key, Slot slot, int64_t deadline);
  void clear(int database);
  void clear_all();
  // The two databases are in the same partition.
  void swap(int first, int second);
  // Swaps databases until they are served by these tables. For a keyspace that has no keys yet.
  void reorder(uint64_t order);
  // Release: pairs with the client's attempt_read(), which then sees no copy dropped before.
  void set_fresh_until(int database, int64_t time) {
    publish(segment_.fresh_until[database], time);
  }
  void set_access(Slot slot, Access access) { store::set_access(heap_, slot.item(), access); }
  // Counts a read.
  void touch(Slot slot) { set_access(slot, policy_->on_access(view(slot).access())); }
  // Counts a write that leaves the item in place.
  void touch_for_write(Slot slot) { set_access(slot, policy_->on_overwrite(view(slot).access())); }

  struct ExpiryCounts {
    uint32_t seen = 0;  // keys with a TTL
    uint32_t expired = 0;
  };
  // Deletes the expired keys in one bucket's chain.
  ExpiryCounts expire_bucket(int database, uint32_t home);

  // ---- Background work: freeing what was deleted, meeting a lowered limit, shrinking tables ----

  // True if there is more to do.
  bool step(const Budget& budget);
  bool has_work() const { return may_have_work_ || trees_.garbage_bytes() != 0; }

  // ---- Accounts ----

  uint64_t used_memory() const {
    const bool policy_takes_memory = policy_ != nullptr && policy_->takes_memory();
    return heap_.used() - trees_.garbage_bytes() + (policy_takes_memory ? policy_memory() : 0) +
           reserved_bytes_;
  }
  uint64_t maxmemory() const { return partitions_.maxmemory(); }
  const Partitions& partitions() const { return partitions_; }
  // What a database's keys and tables take. The keys of a flushed database count toward the whole
  // until they are freed, but toward no database or partition.
  uint64_t used_memory(int database) const;
  // The same for a partition, with the memory that is reserved for writes to it.
  uint64_t used_in_partition(int partition) const;
  bool has_own_limit(int database) const { return partitions_.of(database) != kSharedPartition; }
  // A partition's limit. The shared one's is reduced by whatever the others hold above their own
  // limits and may not evict.
  uint64_t limit_in_force(int partition) const;
  uint64_t shared_maxmemory() const { return limit_in_force(kSharedPartition); }
  uint64_t shared_used_memory() const { return used_in_partition(kSharedPartition); }
  // How far a partition is over its limit, as it is for a while after that limit is lowered.
  uint64_t excess_in(int partition) const;
  uint64_t segment_size() const { return (heap_.pages() + 1) * shm::kPageSize; }
  uint64_t size() const;
  uint64_t keys_in_partition(int partition) const;
  const Statistics& statistics() const { return statistics_; }
  void reset_statistics() { statistics_ = {.changes = statistics_.changes}; }

  // Checks every byte of the heap, and all that is derived, against the dicts. Finishes freeing
  // flushed databases first. No reservation may be holding memory.
  Result<> audit();

 private:
  friend Reservation;

  // One step of a batch, as a successor would redo it.
  struct Step {
    // A flag in `table`: the item only gets a new deadline, which is stored where the next step
    // would be. To the first release that is a bad table number, so it refuses the whole batch.
    static constexpr uint8_t kSetsDeadline = 0x80;

    Ref item;  // the new one, or the one that is there
    uint8_t table;
    uint8_t is_removal;
    uint16_t unused = 0;
  };
  // The memory that a batch takes before anything that it replaces is freed.
  struct Demand {
    uint64_t item_bytes = 0;
    uint64_t bytes = 0;  // at worst, with the tables' growth
    uint64_t pages = 0;
    bool has_revisions = false;
    NumberSet tables;                            // those that have puts
    std::array<uint32_t, shm::kDatabases> puts;  // of those tables only
  };

  // One turn's search for room. Without a reservation to keep what it gains, it has no end.
  class Slice {
   public:
    Slice(Keyspace& keyspace, Reservation* reservation, std::span<const Change> batch = {});
    ~Slice() {
      keyspace_.slice_ = nullptr;
      if (can_end()) reservation_->spared_in_a_row_ = spared_in_a_row_;
    }

    bool can_end() const { return reservation_ != nullptr; }
    // To be asked after each unit of work, such as one eviction; and after each longer step.
    bool ends_after_unit();
    bool ends_after_step();
    // As Policy::evict_one(), but it gives up if the policy offers only spared keys.
    bool evict_one(int partition);
    bool is_spared(int database, uint64_t hash) const;
    bool spares(int database, Slot victim);

   private:
    using Name = Reservation::Name;

    Keyspace& keyspace_;
    Reservation* reservation_;
    // The keys that the batch gives new deadlines, by database and hash. The policy still sees
    // their old ones, and would otherwise take the very lock or session that is being renewed.
    std::vector<Name> renewed_;
    // The keys that must not be evicted for this batch: those that lose their TTL under a volatile
    // policy, and the collections that it edits.
    std::vector<Name> pinned_;
    std::optional<Budget> budget_;
    int units_ = 0;
    size_t spared_in_a_row_ = 0;
  };
  enum class Search {
    kFound,
    kFreedSome,
    kOutOfTime,
    kOverMaxmemory,
    kOverPartitionLimit,  // Needs::refusing_partition says which
    kSegmentFull,
  };

  Keyspace(shm::Header& segment, Backing& backing);

  NumberSet tables_in(int partition) const {
    return {tables_of_partitions_[partition].bits & tables_in_use_.bits};
  }

  // accounts.cpp
  void assign_tables();
  uint64_t policy_memory() const;
  uint64_t evictable_in(int partition) const;
  Ceilings ceilings() const;

  // keyspace.cpp
  [[gnu::noinline]] void count_refusal(std::span<const Change> batch, Refusal refusal);
  // Builds a put's item. For any other change it gives the item in `slot`, or 0.
  Ref stage(Change& change, Slot slot, Reservation* reservation);
  void count_write(Change& change, Slot slot, Ref item);
  [[gnu::noinline]] void replace_leaf(Change& change, Slot slot);
  [[gnu::noinline]] Ref build_revision(const Change& change, Slot slot);
  [[gnu::noinline]] void release_with_revisions(std::span<const Change> batch);
  void apply(Change& change, Slot slot, Ref item);
  [[gnu::noinline]] void apply_together(std::span<Change> batch, Reservation* reservation,
                                        bool has_room_for_record);
  void clear_tables(uint32_t tables);
  void emit(std::span<const Change> batch);

  // demand.cpp
  int64_t insert_charge(int database) const;
  // Counts only the batch's changes in these databases.
  Demand measure(std::span<const Change> batch, Databases databases = kAllDatabases) const;
  [[gnu::noinline]] void add_table_growth(std::span<const Change> batch, int table,
                                          Demand& demand) const;
  // A quick test. It is never true of a batch that does not fit, but may be false of one that does.
  [[gnu::noinline]] bool fits_its_partition(std::span<const Change> batch,
                                            const Demand& demand) const;
  Needs needs_of(std::span<const Change> batch, const Demand& demand);
  void add_partition_needs(std::span<const Change> batch, Needs& needs);
  void credit_replaced(std::span<const Change> batch, Databases databases, int evicting,
                       Need& need);

  // room.cpp
  std::optional<Refusal> reserve(std::span<const Change> batch, Reservation* reservation);
  [[gnu::noinline]] std::optional<Refusal> make_room(std::span<const Change> batch, Demand& demand,
                                                     Reservation* reservation);
  [[gnu::noinline]] std::optional<Refusal> make_room_for_revisions(std::span<const Change> batch,
                                                                   Demand& demand,
                                                                   Reservation* reservation);
  std::optional<Refusal> refuse_if_too_large(const Demand& demand, const Needs& needs) const;
  bool take_back_reservation(NumberSet partitions, const Needs& needs);
  Search search_for_room(Needs& needs, const Ceilings& ceilings, Slice& slice);
  Search search_partitions(Needs& needs, const Ceilings& ceilings, bool may_evict, Slice& slice);
  MemoryState memory_state(const Needs& needs, const Ceilings& ceilings) const;
  bool evict_for_whole(const Needs& needs, Slice& slice);
  Search compact(const Needs& needs, bool may_evict, Slice& slice);

  // upkeep.cpp
  bool collect_garbage();
  bool expire_some(NumberSet tables);
  bool evict_for_lowered_limit();
  bool dismantle_some();
  bool shrink_some();
  bool free_a_page();
  void move_chunk(Ref chunk);
  void move_part(Ref part);

  // recovery.cpp
  Result<bool> recover();
  struct PendingStep;
  Result<std::vector<PendingStep>> claim_pending_batch(Census& census);
  Result<> redo_pending_batch(std::vector<PendingStep> steps);

  shm::Header& segment_;
  Heap heap_;
  Trees trees_{heap_};
  std::vector<Dict> dicts_;    // by table
  std::vector<Dict> flushed_;  // out of readers' reach, and waiting to be freed
  Policy* policy_ = nullptr;
  std::vector<Listener*> listeners_;
  Partitions partitions_;
  std::array<NumberSet, kPartitions> tables_of_partitions_;
  // The tables that have buckets. It spares a full cache from adding up all sixteen for each write.
  NumberSet tables_in_use_;
  std::vector<Reservation*> reservations_;  // that are between two turns
  std::vector<Reservation*> long_writes_;   // see Reservation::join_queue()
  uint64_t reserved_bytes_ = 0;
  std::array<uint64_t, kPartitions> reserved_in_{};
  Slice* slice_ = nullptr;  // under way
  int64_t now_ = 0;
  bool may_have_work_ = true;
  bool may_have_excess_ = false;  // only new limits can put a partition over its own
  bool evicts_for_full_tmpfs_ = true;
  Statistics statistics_;

  // Kept between commits so that they allocate nothing.
  std::vector<Ref> staged_;
  std::vector<Step> steps_;
  std::vector<Ref> retired_;
  std::vector<Ref> inherited_;  // heads whose parts a revision in the batch takes over
  std::vector<std::pair<Ref, bool>> replaced_;  // each with whether it may be evicted
  std::string key_scratch_;
};

}  // namespace larder::store
