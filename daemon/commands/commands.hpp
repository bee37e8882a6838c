// What each operation means, written once for every front.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/glob.hpp"
#include "base/result.hpp"
#include "config/config.hpp"
#include "daemon/commands/accounts.hpp"
#include "daemon/commands/durability.hpp"
#include "daemon/commands/engine.hpp"
#include "daemon/commands/leases.hpp"
#include "daemon/commands/progress.hpp"
#include "daemon/commands/request.hpp"
#include "daemon/commands/upstream.hpp"

namespace larder::commands {

// What only the server as a whole can answer.
class Administration {
 public:
  virtual ~Administration() = default;
  // Spaces separate the sections' names. None is the usual set.
  virtual std::string info(std::string_view sections) = 0;
  virtual void reset_statistics() = 0;
  virtual config::Assignments describe_settings() const = 0;
  // All or none.
  virtual Result<> change_settings(const config::Assignments& changes) = 0;
};

inline constexpr std::string_view kCannotSave =
    "persistence is none; set it to snapshot or journal, and restart larderd";
inline constexpr std::string_view kKeyTooLong = "the key is longer than 64 KiB; use a hash of it";
inline constexpr std::string_view kPatternTooLong =
    "the pattern is longer than 1024 bytes; shorten it";
inline constexpr std::string_view kInvalidTime =
    "a TTL must be above zero and end within 64 bits; use LARDER_NO_TTL for none";
inline constexpr std::string_view kUnknownRequest =
    "this daemon does not know the request; upgrade larderd";
inline constexpr std::string_view kMalformedBatch = "the batch is malformed";
inline constexpr std::string_view kStaysWithUpstream =
    "keys cannot pass into or out of a database that has an upstream; use GET and SET";
inline constexpr int64_t kMaxScanCount = 10'000;
// The Redis whose replies Larder gives. Clients choose their commands by it.
inline constexpr const char* kRedisVersion = "7.2.0";

// What a key's present deadline must be for a new one to take its place. None counts as the latest.
struct DeadlineCondition {
  bool none = false;
  bool some = false;
  bool earlier = false;  // than the new one
  bool later = false;
};

class Commands {
 public:
  struct Statistics {
    uint64_t processed = 0;
    uint64_t hits = 0;  // of reads that the daemon served
    uint64_t misses = 0;
    uint64_t writes = 0;
  };

  Commands(Engine& engine, Administration& administration,
           Durability& durability = Durability::none())
      : engine_(engine),
        keyspace_(engine.keyspace()),
        administration_(administration),
        durability_(durability) {}

  // Calls `command`, which runs one request through this class, and lets the request stop part way.
  // False if it has: the front calls this again on a later turn. Outside it, requests run at once.
  template <class Command>
  bool run_slice(Progress& progress, Command command) {
    if (progress.under_way() && !progress.resume()) return false;
    progress_ = &progress;
    may_stop_ = true;
    unfinished_ = false;
    const JournalProgress& journal = durability_.journal_progress();
    journalled_before_ = journal.bytes;
    command();
    if (journal.congestion != 0) [[unlikely]] {
      progress.throttle().charge(journal, journal.bytes - journalled_before_);
    }
    progress_ = nullptr;
    may_stop_ = false;
    progress.end_run(/*finished=*/!unfinished_);
    return !unfinished_;
  }
  // Then the client must wait until the fronts are told of the journal's progress.
  bool is_throttled(const Progress& progress) const {
    return progress.throttle().holds(durability_.journal_progress());
  }
  // For a request that makes several calls here, and so could not be run again.
  void finish_at_once() { may_stop_ = false; }
  // The string that holds these bytes of the request in hand or of its reply, if it can be shared.
  SharedString owner_of(std::string_view bytes) const {
    return progress_ != nullptr ? progress_->owner_of(bytes) : nullptr;
  }

  // The request's bytes need last only until this returns. It is not completed if it is unfinished.
  void execute(const Request& request, Completion& completion);
  // Answers from this daemon's own keyspace, at once.
  Reply run(const Request& request);

  void save(Completion& completion);

  // ---- Databases that have an upstream ----

  enum class Reading { kValue, kPresence, kUncounted };

  void set_upstream(int database, Upstream* upstream) { upstreams_[database] = upstream; }
  Upstream* upstream_of(int database) const { return upstreams_[database]; }
  // The key, unless reading it is a matter for its upstream.
  store::Slot find_locally(const store::Key& key);
  // From the local copy if there is one, and then at once. Only kValue gives the value, and only if
  // it is no longer than `room`.
  void read(const store::Key& key, Reading reading, size_t room, Upstream::Done done);

  // ---- Operations that have no record. The caller has checked key sizes and refusal(). ----

  // Keys and values in turn: all or none.
  Reply set_pairs(int database, std::span<const std::string_view> pairs, bool if_all_absent);
  // Negative places count from the end. The integer is the whole value's size.
  Reply get_range(const store::Key& key, int64_t first, int64_t last);
  // Writes over a value from `offset`, or else from its end. The integer is the new size.
  Reply splice(const store::Key& key, std::optional<uint64_t> offset, std::string_view bytes);
  Reply increment_float(const store::Key& key, std::string_view amount);
  Reply expire_if(const store::Key& key, int64_t deadline, DeadlineCondition condition);
  // Renames, moves or copies, as `cause` says.
  Reply transfer(const store::Key& from, const store::Key& to, store::Cause cause, bool replace);
  Reply swap(int first, int second);
  // Nothing if it has spent a moment on deleting the expired keys that it drew: ask again.
  std::optional<Reply> random_key(int database);
  // Visits matching keys from `cursor` on, for a moment, or until it has seen `effort` keys, which
  // it counts down. Returns the cursor to go on from, which is 0 at the end. A key that is there
  // throughout a walk comes exactly once.
  uint32_t walk(int database, uint32_t cursor, const Glob& glob, int64_t& effort,
                const std::function<void(std::string_view key, const shm::ItemView&)>& visit);

  void count_command(bool writes) {
    if (is_run_again()) return;
    ++statistics_.processed;
    statistics_.writes += writes;
    accounts_.current().writes += writes;
  }
  void reset_statistics() {
    statistics_ = {};
    accounts_.reset();
  }
  // Gives back the buffers that one huge value has stretched.
  void release_spare_memory();

  Accounts& accounts() { return accounts_; }
  Leases& leases() { return leases_; }
  Administration& administration() const { return administration_; }
  Durability& durability() const { return durability_; }
  Engine& engine() const { return engine_; }
  const Statistics& statistics() const { return statistics_; }

 private:
  // strings.cpp
  Reply get(const Request& request);
  Reply set(const Request& request);
  Reply set_many(const Request& request);
  Reply get_and_change(const Request& request);
  Reply increment(const Request& request);
  void lease(const Request& request, Completion& client);
  void lease(const Request& request, std::optional<int64_t> deadline, Completion& client);
  void fulfil(Request request, Completion& client);

  // forwarding.cpp
  // False if the request is for this daemon alone.
  bool forward(Upstream& upstream, const Request& request, Completion& completion);
  void get_many(const Request& request, Completion& completion);
  bool answer_long_first_key(const Request& request, Completion& completion);
  void forward_lease(const Request& request, Completion& completion);
  void forward_fulfil(Upstream& upstream, Request request, Completion& completion);

  // keys.cpp
  Reply remove(const Request& request);
  Reply expire(const Request& request);
  Reply scan(const Request& request);
  Reply miss_with_deadline(const store::Key& key, int64_t deadline);
  void apply_deadline(const store::Key& key, store::Slot slot, int64_t deadline);

  // commands.cpp
  Reply configuration(const Request& request);
  store::Slot find_for_read(const store::Key& key);
  std::optional<int64_t> deadline_of(int64_t time, uint8_t flags) const;
  store::Change put(const store::Key& key, std::string_view value, int64_t deadline,
                    store::Cause cause) const;
  // `source` is the key that the request has read, if that is not the batch's first.
  Reply commit(std::span<store::Change> batch, const store::Key* source = nullptr);
  // While the journal is congested: the reply, if the batch is too long to be added now.
  std::optional<Reply> hold_back(std::span<const store::Change> batch);
  // Gives a key, which may be absent, a new value, and keeps its deadline.
  Reply rewrite(const store::Key& key, store::Slot slot, std::string_view value,
                store::Cause cause);

  // These two give bytes in private memory, or nothing if the request is unfinished.
  // See Progress::build_value() for the arguments.
  template <class Extend>
  std::optional<std::string_view> build_value(const store::Key& source, size_t size,
                                              Extend extend) {
    if (size > kLongBytes && may_stop_) return progress_->build_value(source, size, extend);
    data_.clear();
    reserve_whole(data_, size);
    extend(data_, size);
    return data_;
  }
  std::optional<std::string_view> copy_value(const store::Key& key, const shm::ItemView& item,
                                             size_t offset = 0, size_t size = SIZE_MAX);
  // Whether the request's key, which is in `slot`, has the value that kIfEqual asks for, if it asks
  // for one. Nothing if the request is unfinished.
  std::optional<bool> meets_if_equal(const Request& request, store::Slot slot);
  // Appends `size` bytes of an item's value, from `offset`.
  static void append_value(std::string& out, const shm::ItemView& item, size_t offset, size_t size);

  Reply unfinished() {
    unfinished_ = true;
    return {.status = kUnfinished};
  }
  // Then its command, its hit and its access have been counted.
  bool is_run_again() const { return progress_ != nullptr && progress_->under_way(); }
  void touch(store::Slot slot) {
    if (!is_run_again()) keyspace_.touch(slot);
  }
  static Reply invalid_time() { return failure(Status::kInvalidArgument, kInvalidTime); }
  void add_to_list(std::string_view text);

  Engine& engine_;
  store::Keyspace& keyspace_;
  Administration& administration_;
  Durability& durability_;
  Statistics statistics_;
  std::array<Upstream*, shm::kDatabases> upstreams_{};
  Accounts accounts_;
  Leases leases_{keyspace_, engine_.clock()};
  Progress* progress_ = nullptr;    // of the request in hand, within run_slice()
  uint64_t journalled_before_ = 0;  // the request in hand
  bool may_stop_ = false;
  bool unfinished_ = false;
  std::string data_;  // what the last reply's data may point into
  std::string scratch_;
  std::vector<store::Change> batch_;
  shm::Random random_{keyspace_.segment().id};
};

}  // namespace larder::commands
