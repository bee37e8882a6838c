// The table "What survives what" in docs/persistence.md, as a check.
//
// It remembers every state that the cache has been in. For each key it also knows the oldest of
// those that a load may still give: one floor that always holds, and a later one that holds unless
// the daemon says that the files are stale.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "daemon/store/keyspace.hpp"
#include "tests/persistence/simulation/state.hpp"

namespace larder::simulation {

// A transaction's HSET is given to the model as a put with Cause::kEdit, to this field.
inline std::string field_for(std::string_view value) { return std::to_string(value.size() % 30); }

class Model {
 public:
  using Time = size_t;  // counts states

  enum class Promise { kUnlessStale, kAlways };
  struct Load {
    int64_t now_ms;
    uint64_t maxmemory;
    bool may_evict;
    bool is_stale;
  };

  Model() { history_.push_back({empty_state(), {}, 0}); }

  Time now() const { return history_.size() - 1; }
  const State& state() const { return history_.back().state; }
  uint64_t memory() const { return history_.back().memory; }
  void record(const store::Keyspace& keyspace, std::span<const store::Change> batch);
  void record(const State& state, uint64_t memory);

  // That the changes in (after, last] survive, and that the whole of a state does.
  void promise_changes(Time after, Time last, Promise promise);
  void promise_state(Time time, Promise promise);
  // The files may lack some change while they have later ones, until a state after it is promised.
  void allow_gap() { last_gap_ = now() + 1; }
  void close_gap() { last_gap_ = 0; }
  void forget_files();
  // The snapshot is another's, so a journal's edits may be replayed onto members of any time.
  void allow_mixed_members() { may_mix_members_ = true; }

  // For the daemon that is serving, after a transaction.
  void check_live(const State& found, int64_t now_ms) const;
  // For a segment that was taken over, or copied.
  void check_warm(const State& found, const Load& load) const;
  void check_cold(const State& found, const Load& load) const;

 private:
  struct Moment {
    State state;
    std::vector<std::pair<int, bool>> changed;  // and whether only its deadline was
    uint64_t memory;                            // what a load may need for it
  };
  using Floors = std::array<Time, kOrder + 1>;

  bool may_have_evicted(Time since, const Load& load) const;
  bool was_saved_in_parts(int index, const Collection& found, Time since) const;
  void check_key(int index, const Entry& found, Time since, const Load& load, bool evicts) const;

  std::vector<Moment> history_;
  Floors floors_{};
  Floors floors_unless_stale_{};
  bool may_mix_members_ = false;
  Time last_whole_ = 0;
  Time last_gap_ = 0;  // the first state that closes it
};

}  // namespace larder::simulation
