// The rest of the machine: a clock, a tmpfs for segments, and threads that take turns.
#pragma once

#include <deque>

#include "daemon/persist/environment.hpp"
#include "tests/persistence/simulation/random.hpp"

namespace larder::simulation {

// Thrown wherever the daemon is to die. The daemon catches nothing.
struct Killed {};

class Clock final : public store::Clock {
 public:
  int64_t unix_ms() const override { return 1'700'000'000'000 + now_us / 1000; }
  int64_t monotonic_us() const override { return now_us; }

  int64_t now_us = 1;
};

class Tmpfs final : public persist::Segments {
 public:
  explicit Tmpfs(Random& random) : random_(random) {}

  // Null if there is no segment.
  const shm::Header* installed() const { return installed_.get(); }
  // As if the cache had once been far larger.
  void grow_segment() {
    if (installed_) installed_->high_water = (6 << 20) / shm::kRefUnit;
  }
  void lose_segment() { installed_.reset(); }

  // Called wherever a kill would leave the segments in a state of their own. It may throw.
  std::function<void()> crash_point;
  // Called once a new segment has taken the name.
  std::function<void(const shm::Header&, bool replaces_one)> on_install;
  // For so many waits, an idle client holds the memory that a new segment needs.
  int pinned_for = 0;
  uint64_t left_while_pinned = 0;
  bool has_room_to_move = true;
  uint64_t waits = 0;

  Result<std::unique_ptr<persist::Segment>> open_last(const persist::Files& /*files*/) override;
  Result<std::unique_ptr<persist::Segment>> create(std::optional<uint64_t> hash_seed) override;
  uint64_t room_for_another(uint64_t /*bytes_in_use*/) const override {
    return has_room_to_move ? INT64_MAX : 0;
  }
  bool wait_for_room() override;

 private:
  class Segment;

  Random& random_;
  std::shared_ptr<shm::Header> installed_;
};

// One thread's task can run in the middle of another's, since the disk calls back into the run.
class Scheduler {
 public:
  using Name = persist::Threads::Name;

  explicit Scheduler(Random& random) : random_(random) {}

  // For one daemon. Its tasks are dropped with it.
  std::unique_ptr<persist::Threads> start_threads();

  // Runs one task of any thread that is not in the middle of another. False if there is none.
  bool run_any();
  bool run_task_of(Name thread);
  // Runs `work` as the loop. False if the loop is in the middle of something.
  bool run_on_loop(const std::function<void()>& work);

  Name current() const { return current_; }
  bool is_idle() const;

 private:
  class Threads;

  void run_as(Name thread, const std::function<void()>& work);

  Random& random_;
  std::array<std::deque<std::function<void()>>, 3> tasks_;
  std::array<bool, 3> is_busy_{};
  Name current_ = Name::kLoop;
};

}  // namespace larder::simulation
