// The whole cache in one process: an anonymous segment, a clock that tests move, and the commands.
#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

#include "daemon/commands/commands.hpp"

namespace larder::unit {

using commands::Reply;
using shm::kNoDeadline;
using shm::Op;
using shm::Status;

inline constexpr uint64_t kMiB = 1 << 20;

inline bool evicts_any_key(config::Policy policy) {
  using enum config::Policy;
  return policy == kAllKeysRandom || policy == kAllKeysLru || policy == kAllKeysLfu ||
         policy == kAllKeysLrm || policy == kAllKeysS3Fifo;
}

class FakeClock final : public store::Clock {
 public:
  int64_t unix_ms() const override { return wall_ms; }
  int64_t monotonic_us() const override { return elapsed_us += us_per_reading; }

  int64_t wall_ms = 1'700'000'000'000;
  mutable int64_t elapsed_us = 1;
  int64_t us_per_reading = 0;  // stands in for the time that work takes
};

// Touching what has not been reserved is a fault, as it is on a full tmpfs.
class Memory final : public store::Backing {
 public:
  static constexpr uint64_t kCapacity = 512 * kMiB;

  Memory();
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() override;

  bool reserve(uint64_t begin, uint64_t end) override;
  shm::Header& segment() const { return *static_cast<shm::Header*>(base_); }

  uint64_t room = kCapacity;  // lower it to make the memory run out

 private:
  void* base_;
};

// An entry as a reader finds it.
struct Entry {
  std::string value;
  int64_t deadline = kNoDeadline;

  bool operator==(const Entry&) const = default;
};

class Rig final : private commands::Administration {
 public:
  // Failures name the seed. It is `variant` unless --gtest_random_seed asks for others.
  explicit Rig(config::Policy policy = config::Policy::kNoEviction, uint64_t maxmemory = 64 * kMiB,
               uint64_t variant = 0);

  uint64_t seed() const { return seed_; }
  commands::Engine& engine() { return *engine_; }
  commands::Commands& commands() { return *commands_; }
  store::Keyspace& keyspace() { return engine_->keyspace(); }
  store::Key key(std::string_view bytes, int database = 0) {
    return keyspace().key(database, bytes);
  }

  // Puts `settings` into effect.
  void configure() { engine_->configure(settings); }
  // Null if `settings` gives the database none.
  const config::DatabaseLimit* own_limit(int database) const;
  // Whether maxmemory holds, and each limit that `settings` divides it into.
  testing::AssertionResult is_within_limits();
  // Takes the segment over afresh, as a successor does.
  void reopen();
  // The listener hears successors too.
  void listen(store::Listener& listener);
  // Moves both clocks.
  void advance_ms(int64_t milliseconds);
  void finish_background_work();
  // From the databases that have no limit of their own.
  bool evict_one() { return engine_->evictor().evict_one(store::kSharedPartition); }

  Reply run(const commands::Request& request);
  Status set(std::string_view name, std::string_view value, int64_t ttl = kNoDeadline,
             int database = 0);
  Status get(std::string_view name, int database = 0);
  // Sets "PREFIX0", "PREFIX1" and so on. All must succeed.
  void fill(const std::string& prefix, int count, size_t value_size, int64_t ttl = kNoDeadline,
            int database = 0);

  // As a client reads, but expired keys are not hidden. Neither counts as an access.
  std::optional<Entry> read(std::string_view name, int database = 0);
  int count_present(const std::string& prefix, int count, int database = 0);

  testing::AssertionResult audit();

  FakeClock clock;
  Memory memory;
  config::Settings settings;

 private:
  std::string info(std::string_view /*section*/) override { return {}; }
  void reset_statistics() override {}
  config::Assignments describe_settings() const override { return {}; }
  Result<> change_settings(const config::Assignments& /*changes*/) override {
    return Error{"the rig is configured through its settings"};
  }

  uint64_t seed_;
  testing::ScopedTrace trace_;
  std::vector<store::Listener*> listeners_;
  std::optional<commands::Engine> engine_;
  std::optional<commands::Commands> commands_;
};

}  // namespace larder::unit
