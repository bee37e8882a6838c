// The expiry cron. Time passes only when it reads the clock: once a step, and
// once after each round.
#include "tests/store/rig.hpp"

namespace larder::unit {
namespace {

using expiry::Tuning;

constexpr int64_t kWholeCycle = 1'000'000;

class Cron : public testing::Test {
 protected:
  void add_expired(int count, int database = 0) {
    rig_.fill("expired", count, 1, 1, database);
    rig_.advance_ms(2);
  }
  void set_effort(int effort) {
    rig_.settings.active_expire_effort = effort;
    rig_.configure();
  }
  // Runs what has begun to its end, and says how many rounds that took.
  uint64_t finish(int64_t round_us) {
    const uint64_t before = cycle_.statistics().rounds;
    rig_.clock.us_per_reading = round_us;
    cycle_.step(kWholeCycle);
    rig_.clock.us_per_reading = 0;
    EXPECT_FALSE(cycle_.running());
    return cycle_.statistics().rounds - before;
  }
  uint64_t run_slow(int64_t round_us = 0) {
    cycle_.begin_slow();
    return finish(round_us);
  }
  // A cycle that runs out of time before its first round, which lets FAST in.
  void run_out() {
    Tuning tuning = Tuning::from(rig_.settings.active_expire_effort, rig_.settings.hz);
    tuning.slow_budget_us = 0;
    cycle_.tune(tuning);
    run_slow();
    rig_.configure();
  }
  // Leaves every bucket looking due, though no key is.
  void add_postponed(int count) {
    rig_.fill("key", count, 1, 1);
    for (int i = 0; i < count; ++i) {
      rig_.run({.op = Op::kExpire, .key = rig_.key("key" + std::to_string(i)), .time = 100'000});
    }
    rig_.advance_ms(2);
  }

  Rig rig_;
  store::Keyspace& keyspace_ = rig_.keyspace();
  expiry::Cycle& cycle_ = rig_.engine().cycle();
};

TEST(Tuning, ScalesWithEffortAndHz) {
  const auto figures = [](Tuning tuning) {
    return std::array<int64_t, 4>{tuning.keys_per_round, tuning.slow_budget_us,
                                  tuning.fast_budget_us, tuning.tolerated_percent};
  };
  EXPECT_EQ(figures(Tuning::from(1, 10)), (std::array<int64_t, 4>{20, 25'000, 1000, 10}));
  EXPECT_EQ(figures(Tuning::from(10, 10)), (std::array<int64_t, 4>{65, 43'000, 3250, 1}));
  EXPECT_EQ(figures(Tuning::from(1, 500)), (std::array<int64_t, 4>{20, 500, 1000, 10}));
}

TEST_F(Cron, DeletesWhatIsDueInEveryDatabaseAndNothingElse) {
  for (int database = 0; database < shm::kDatabases; ++database) {
    rig_.fill("due", 30, 1, 9, database);
    rig_.fill("at its deadline", 500, 1, 10, database);
    rig_.fill("lasting", 30, 1, kNoDeadline, database);
  }
  rig_.advance_ms(10);
  run_slow();
  EXPECT_EQ(keyspace_.statistics().expired, 16 * 30);
  EXPECT_EQ(keyspace_.size(), 16 * 530);
  EXPECT_EQ(run_slow(), 0) << "with nothing due it reads no key";
}

TEST_F(Cron, SlowStopsAtItsBudgetAndResumesAtItsCursor) {
  add_expired(3000);
  EXPECT_EQ(run_slow(1000), 25);
  EXPECT_EQ(cycle_.statistics().out_of_time, 1);
  EXPECT_GE(keyspace_.statistics().expired, 25 * 20);
  EXPECT_LT(keyspace_.statistics().expired, 25 * 30);
  const uint32_t cursor = cycle_.cursor(0);
  EXPECT_EQ(keyspace_.dict(0).expires().next_due(0, keyspace_.now()), cursor);

  add_expired(3000);  // behind the cursor too
  run_slow(1000);
  EXPECT_GT(cycle_.cursor(0), cursor);
  EXPECT_LT(keyspace_.dict(0).expires().next_due(0, keyspace_.now()).value(), cursor);
  run_slow();
  EXPECT_EQ(keyspace_.size(), 0);
}

TEST_F(Cron, SlicesShareOneBudget) {
  add_expired(3000);
  rig_.clock.us_per_reading = 1000;
  cycle_.begin_slow();
  int slices = 0;
  for (; cycle_.running(); ++slices) cycle_.step(5000);
  EXPECT_EQ(slices, 5);
  EXPECT_EQ(cycle_.statistics().busy_us, 25'000);
}

TEST_F(Cron, ABacklogDoesNotStarveTheNextDatabase) {
  add_expired(3000, 0);
  add_expired(50, 9);
  run_slow(1000);
  EXPECT_EQ(keyspace_.dict(9).size(), 50);
  run_slow(1000);
  EXPECT_EQ(keyspace_.dict(9).size(), 0);
}

TEST_F(Cron, FastFollowsACycleThatRanOutAndKeepsItsGap) {
  add_expired(3000);
  EXPECT_FALSE(cycle_.try_begin_fast());
  for (const auto [effort, rounds, gap_us] : {std::array{1, 4, 2000}, {10, 13, 6500}}) {
    set_effort(effort);
    run_out();
    rig_.advance_ms(10);
    const int64_t start = rig_.clock.elapsed_us;
    ASSERT_TRUE(cycle_.try_begin_fast());
    EXPECT_EQ(finish(250), rounds);
    rig_.clock.elapsed_us = start + gap_us - 1;
    EXPECT_FALSE(cycle_.try_begin_fast());
    ++rig_.clock.elapsed_us;
    EXPECT_TRUE(cycle_.try_begin_fast());
    finish(250);
  }
}

TEST_F(Cron, FastRunsWhileTheStaleShareIsTenPercent) {
  for (const double estimate : {5.0, 9.75, 14.2625}) {
    EXPECT_FALSE(cycle_.try_begin_fast());
    add_expired(100);
    run_slow();
    EXPECT_NEAR(cycle_.statistics().stale_percent, estimate, 1e-9);
  }
  int cycles = 0;
  for (; cycles < 100 && cycle_.try_begin_fast(); ++cycles) {
    finish(0);
    rig_.advance_ms(2);
  }
  EXPECT_EQ(cycles, 7) << "each idle cycle takes a twentieth off the estimate";
}

TEST_F(Cron, EffortLengthensRoundsAndTheBudget) {
  set_effort(10);
  add_expired(5000);
  EXPECT_EQ(run_slow(1000), 43);
  EXPECT_GE(keyspace_.statistics().expired, 43 * 65);
  EXPECT_LT(keyspace_.statistics().expired, 43 * 75);
}

// The parameter is whether the first round finds just over a tenth expired, or just not.
class Gate : public Cron, public testing::WithParamInterface<bool> {};
INSTANTIATE_TEST_SUITE_P(Cron, Gate, testing::Bool());

TEST_P(Gate, AnotherRoundFollowsOnlyAboveTenPercent) {
  add_postponed(1000);
  store::Dict& dict = keyspace_.dict(0);
  std::vector<store::Slot> first_round;
  for (uint32_t home = 0; first_round.size() < 20; ++home) {
    dict.for_each_in(home, [&](store::Slot slot) { first_round.push_back(slot); });
  }
  const size_t tolerated = (11 * first_round.size() - 1) / 100;  // whole percent, rounded down
  // A deadline is set in each of the round's buckets, so that none of them is skipped.
  for (size_t i = 0; i < first_round.size(); ++i) {
    dict.set_deadline(first_round[i], 1);
    if (i >= tolerated + GetParam()) dict.set_deadline(first_round[i], kNoDeadline - 1);
  }
  run_out();
  ASSERT_TRUE(cycle_.try_begin_fast());
  EXPECT_EQ(finish(0), GetParam() ? 2 : 1);
}

}  // namespace
}  // namespace larder::unit
