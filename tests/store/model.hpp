// What the commands should do, said again with std::map.
#pragma once

#include <array>
#include <map>

#include "tests/store/rig.hpp"

namespace larder::unit {

using Database = std::map<std::string, Entry>;
using Contents = std::array<Database, shm::kDatabases>;

// A request that owns its bytes, or a swap of two databases.
struct Operation {
  struct Write {
    std::string key;
    std::string value;
    int64_t time;
  };

  Op op = Op::kPing;
  uint8_t flags = 0;
  int database = 0;
  std::string key{};
  std::string value{};
  std::string extra{};
  int64_t time = kNoDeadline;
  int64_t amount = 0;
  std::vector<Write> batch{};
  std::optional<int> swap_with{};
};

Reply perform(Rig& rig, const Operation& operation);

// What an operation should answer and change, if it finds the memory.
struct Outcome {
  Status status = Status::kOk;
  std::optional<int64_t> integer{};
  std::optional<int64_t> deadline{};
  std::optional<std::string> data{};
  std::vector<std::pair<std::string, std::optional<Entry>>> changes{};
};

Outcome predict(const Contents& contents, const Operation& operation, int64_t now);
void apply(Contents& contents, const Operation& operation, const Outcome& outcome);

// Whether a reader finds exactly these keys, and the heap passes its audit.
testing::AssertionResult holds_exactly(Rig& rig, const Contents& contents);

// Follows a rig. It takes the keyspace's word only for which keys it expired or evicted, and checks
// that each was fair game.
class Model final : private store::Listener {
 public:
  explicit Model(Rig& rig) : rig_(rig) { rig.listen(*this); }

  // Performs the operation on both sides, and compares the answers and the keys that it names.
  void check(const Operation& operation);

  const Contents& contents() const { return contents_; }
  uint64_t evictions() const { return evictions_; }
  uint64_t expiries() const { return expiries_; }
  uint64_t refusals() const { return refusals_; }
  uint64_t evictions(int database) const { return evictions_in_[database]; }
  uint64_t refusals(int database) const { return refusals_in_[database]; }

  // By database. Only if this is set may it lose keys during a write to another partition.
  std::array<bool, shm::kDatabases> was_over_limit{};

 private:
  void on_commit(std::span<const store::Change> batch) override;
  // Whether they share one limit.
  bool are_together(int first, int second) const;
  void compare(const std::string& key, int database);

  Rig& rig_;
  Contents contents_;
  uint64_t evictions_ = 0;
  uint64_t expiries_ = 0;
  uint64_t refusals_ = 0;
  std::array<uint64_t, shm::kDatabases> evictions_in_{};
  std::array<uint64_t, shm::kDatabases> refusals_in_{};
  std::optional<int> writing_;  // the database of the operation under way
};

}  // namespace larder::unit
