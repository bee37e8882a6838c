// What each operation does to this daemon's own keys. Requests come here through Commands, which
// has checked and routed them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/glob.hpp"
#include "daemon/commands/durability.hpp"
#include "daemon/commands/engine.hpp"
#include "daemon/commands/leases.hpp"
#include "daemon/commands/progress.hpp"
#include "daemon/commands/recording.hpp"
#include "daemon/commands/statistics.hpp"
#include "daemon/commands/transaction.hpp"

namespace larder::commands {

inline constexpr int64_t kMaxScanCount = 10'000;

struct ScanTerms {
  uint64_t cursor = 0;
  int64_t count = 0;
};
// Of a kScan or a kSurvey, or else the reply that refuses it.
std::variant<ScanTerms, Reply> scan_terms_of(const Request& request);

// A condition on a key's present deadline, which must hold for a new deadline to replace it. Having
// no deadline counts as later than any deadline.
struct DeadlineCondition {
  bool none = false;
  bool some = false;
  bool earlier = false;  // than the new one
  bool later = false;
};

class Operations {
 public:
  using KeyVisitor = std::function<void(std::string_view key, const Entry&)>;

  Operations(Engine& engine, Durability& durability, Statistics& statistics)
      : engine_(engine),
        keyspace_(engine.keyspace()),
        durability_(durability),
        statistics_(statistics) {}

  // ---- How a request runs ----

  // Calls `request`, which uses this object's operations, and allows those to stop part way.
  // Returns false if one has stopped; the request must then be run again on a later turn. Outside
  // run_slice(), every operation runs to its end.
  template <class Run>
  bool run_slice(Progress& progress, Run request) {
    if (progress.under_way() && !progress.resume()) return false;
    progress_ = &progress;
    may_stop_ = true;
    unfinished_ = false;
    const JournalProgress& journal = durability_.journal_progress();
    journalled_before_ = journal.bytes;
    request();
    if (journal.congestion != 0) [[unlikely]] {
      progress.throttle().charge(journal, journal.bytes - journalled_before_);
    }
    progress_ = nullptr;
    may_stop_ = false;
    progress.end_run(/*finished=*/!unfinished_);
    return !unfinished_;
  }
  // Forbids stopping part way. A request that calls several operations needs this, since it could
  // not safely be run again.
  void finish_at_once() { may_stop_ = false; }
  Reply unfinished() {
    unfinished_ = true;
    return {.status = kUnfinished};
  }
  bool is_unfinished() const { return unfinished_; }
  // If so, an earlier run has already counted the request, its hit and its access.
  bool is_run_again() const { return progress_ != nullptr && progress_->under_way(); }
  // Sets whether a read counts as an access. It does, except after CLIENT NO-TOUCH.
  void set_touching(bool touches) { touches_ = touches; }
  // The string that holds these bytes of the request in hand or of its reply, if it can be shared.
  SharedString owner_of(std::string_view bytes) const {
    return progress_ != nullptr ? progress_->owner_of(bytes) : nullptr;
  }
  // Gives back the buffers that one huge value has stretched.
  void release_spare_memory();

  // Between these two calls, every operation goes through the transaction, and none stops part way.
  void begin(Transaction& transaction);
  Reply end_transaction(bool commits);
  Transaction* transaction() const { return transaction_; }

  // ---- The operations on keys that have a record, but for leases and kGetMany ----

  Reply run(const Request& request);

  // ---- Leases ----

  // `deadline` is that of the key's value, if it has one.
  void lease(const Request& request, std::optional<int64_t> deadline, Completion& client);
  void fulfil(Request request, Completion& client);
  Leases& leases() { return leases_; }

  Recording& recording() { return recording_; }

  // ---- Operations that only Redis's commands have ----

  // Keys and values in turn: all or none.
  Reply set_pairs(int database, Words pairs, bool if_all_absent);
  // All or none. The integer is how many there were.
  Reply remove_keys(int database, Words keys);
  // Negative places count from the end. The integer is the whole value's size.
  Reply get_range(const store::Key& key, int64_t first, int64_t last);
  // Writes over a value from `offset`, or else from its end. The integer is the new size.
  Reply splice(const store::Key& key, std::optional<uint64_t> offset, std::string_view bytes);
  Reply increment_float(const store::Key& key, std::string_view amount);
  Reply expire_if(const store::Key& key, int64_t deadline, DeadlineCondition condition);
  // Renames, moves or copies, as `cause` says.
  Reply transfer(const store::Key& from, const store::Key& to, store::Cause cause, bool replace);
  Reply swap(int first, int second);
  // Returns nothing if its time slice ran out while it drew only keys that are gone; call it again.
  std::optional<Reply> random_key(int database);
  // Visits matching keys from `cursor` on, for a moment, or until it has seen `effort` keys, which
  // it counts down. Returns the cursor to go on from, which is 0 at the end. A key that is there
  // throughout a walk comes exactly once.
  uint32_t walk(int database, uint32_t cursor, const Glob& glob, int64_t& effort,
                const KeyVisitor& visit);

  // ---- What operations are made of ----

  Entry find(const store::Key& key) {
    if (transaction_ != nullptr) [[unlikely]] {
      return transaction_->find(key);
    }
    const store::Slot slot = keyspace_.find(key);
    return slot ? entry_in(slot) : Entry();
  }
  // The same, and it counts a hit or a miss.
  Entry find_for_read(const store::Key& key);
  void touch(const Entry& entry) {
    if (touches_ && entry.slot() && !is_run_again()) keyspace_.touch(entry.slot());
  }
  // Tells a recording of a read, be it a hit or a miss. A look at a key's presence, type or TTL is
  // none, and neither is a read that the client will make again with a larger buffer.
  void report_read(const store::Key& key, const Entry& entry) {
    if (recording_.is_on() && touches_ && !is_run_again()) [[unlikely]] {
      recording_.report_read(key, entry);
    }
  }
  // All three of the above.
  Entry access(const store::Key& key) {
    const Entry entry = find_for_read(key);
    touch(entry);
    report_read(key, entry);
    return entry;
  }
  // See Durability::confirm().
  void confirm(const store::Key& key) {
    if (const auto stored = stored_as(key.database)) {
      durability_.confirm({*stored, key.bytes, key.hash});
    }
  }
  // Gives bytes in private memory, or nothing if the request is unfinished. See
  // Progress::build_value() for the arguments.
  template <class Extend>
  std::optional<std::string_view> build_value(const store::Key& source, size_t size,
                                              Extend extend) {
    if (size > kLongBytes && may_stop_) return progress_->build_value(source, size, extend);
    data_.clear();
    reserve_whole(data_, size);
    extend(data_, size);
    return data_;
  }
  // Valid until the next operation.
  std::string_view value_of(const Entry& entry) { return entry.value(data_); }
  // What the key counts toward maxmemory, or will once its transaction has ended.
  static uint64_t charge_of(const store::Key& key, const Entry& entry);
  // A random number below `bound`.
  uint64_t draw(uint64_t bound) { return random_.below(bound); }
  // The entry is a collection's, or absent. To change one, see editor.hpp.
  store::Collection collection_of(const Entry& entry) const {
    return entry.collection(keyspace_.heap());
  }

 private:
  friend class Editor;

  // string_operations.cpp
  Reply get(const Request& request);
  Reply set(const Request& request);
  Reply set_many(const Request& request);
  Reply get_and_change(const Request& request);
  Reply increment(const Request& request);

  // edit_operations.cpp
  // Gives a key, which may be absent, a new value, and keeps its deadline.
  Reply rewrite(const store::Key& key, const Entry& old, std::string_view value,
                store::Cause cause);

  // key_operations.cpp
  Reply remove(const Request& request);
  Reply expire(const Request& request);
  Reply clear(const Request& request);
  Reply scan(const Request& request);
  uint64_t size(int database) const;
  std::optional<int> stored_as(int database) const {
    return transaction_ != nullptr ? transaction_->stored_as(database) : database;
  }
  bool is_removed(int database, std::string_view key) const {
    return transaction_ != nullptr && transaction_->has_removed(keyspace_.key(database, key));
  }
  Reply miss_with_deadline(const store::Key& key, int64_t deadline);
  void apply_deadline(const store::Key& key, const Entry& entry, int64_t deadline);

  // operations.cpp
  Entry entry_in(store::Slot slot) const {
    const shm::ItemView item = keyspace_.view(slot);
    return {slot, item, item.deadline()};
  }
  std::optional<int64_t> deadline_of(int64_t time, uint8_t flags) const;
  store::Change put(const store::Key& key, std::string_view value, int64_t deadline,
                    store::Cause cause) const;
  // A revision that nothing else is using. The caller must start it.
  std::shared_ptr<store::Revision> spare_revision();
  // `sources` are the keys that the request has read, besides the batch's first.
  Reply commit(std::span<store::Change> batch, std::span<const store::Key> sources = {});
  // Called while the journal is congested. If the batch is too long to be journalled now, gives the
  // reply that postpones or refuses it.
  std::optional<Reply> hold_back(std::span<const store::Change> batch);
  // Copies part of a value. As with build_value(), nothing means that the request is unfinished.
  std::optional<std::string_view> copy_value(const store::Key& key, const Entry& entry,
                                             size_t offset = 0, size_t size = SIZE_MAX);
  // Whether the request's key has the value that kIfEqual asks for, if it asks for one. Nothing if
  // the request is unfinished.
  std::optional<bool> meets_if_equal(const Request& request, const Entry& entry);
  static Reply invalid_time() { return failure(Status::kInvalidArgument, kInvalidTime); }

  Engine& engine_;
  store::Keyspace& keyspace_;
  Durability& durability_;
  Statistics& statistics_;
  Leases leases_{keyspace_, engine_.clock()};
  Recording recording_{keyspace_, engine_.clock()};
  Progress* progress_ = nullptr;  // of the request in hand, within run_slice()
  Transaction* transaction_ = nullptr;
  uint64_t journalled_before_ = 0;  // the journal's bytes when the present request began
  bool may_stop_ = false;
  bool unfinished_ = false;
  bool touches_ = true;
  std::string data_;  // what the last reply's data may point into
  std::string scratch_;
  std::vector<store::Change> batch_;
  // Most commands edit one collection or two, and so allocate nothing.
  std::array<std::shared_ptr<store::Revision>, 2> revisions_;
  shm::Random random_{keyspace_.segment().id};
};

}  // namespace larder::commands
