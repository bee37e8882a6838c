// Random operations against the model, with room to spare and at maxmemory.
#include <cstring>
#include <set>

#include "tests/store/workload.hpp"

namespace larder::unit {
namespace {

using config::Policy;

// A rig and its model, with time passing, background work and restarts between operations.
struct Trial {
  Trial(Policy policy, uint64_t maxmemory, uint64_t variant)
      : rig(policy, maxmemory, variant), model(rig), workload(rig.seed()) {
    rig.clock.us_per_reading = 20;
  }

  void run(int operations) {
    for (int done = 1; done <= operations && !testing::Test::HasFailure(); ++done) {
      model.check(workload.next(model.contents(), rig.clock.wall_ms));
      meanwhile();
      ASSERT_TRUE(rig.is_within_limits());
      ASSERT_LE(rig.keyspace().segment_size(), store::segment_size_for(*rig.settings.maxmemory));
      if (done % 1000 == 0) {
        ASSERT_TRUE(holds_exactly(rig, model.contents())) << "after " << done;
      }
    }
  }

  void meanwhile() {
    if (workload.one_in(10)) rig.advance_ms(workload.below(3));
    if (workload.one_in(500)) rig.clock.wall_ms += workload.below(300) - 100;
    if (workload.one_in(300)) rig.engine().cycle().begin_slow();
    if (workload.one_in(50)) rig.engine().cycle().try_begin_fast();
    if (workload.one_in(20)) rig.engine().step(workload.below(200));
    if (workload.one_in(2500)) rig.reopen();
  }

  Rig rig;
  Model model;
  Workload workload;
};

class Seeded : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Model, Seeded, testing::Range(0, 3));

TEST_P(Seeded, AgreesWhileTablesGrowAndShrink) {
  Trial trial(Policy::kNoEviction, 64 * kMiB, GetParam());
  for (const uint64_t keys : {20, 8000, 300}) {
    trial.workload.shape = {.keys = keys};
    trial.run(9000);
    trial.workload.shape.draining = true;
    trial.run(3000);
  }
  EXPECT_GT(trial.model.expiries(), 0);
  EXPECT_EQ(trial.model.refusals(), 0);
  trial.model.check({.op = Op::kClearAll});
  trial.rig.finish_background_work();
  EXPECT_EQ(trial.rig.keyspace().used_memory(), 0);
}

// Adds one step's keys to `seen`, and returns the next cursor.
uint64_t scan_step(Rig& rig, std::string_view pattern, uint64_t cursor,
                   std::multiset<std::string>& seen) {
  const Reply reply = rig.run({.op = Op::kScan,
                               .key = rig.key(pattern),
                               .value = {reinterpret_cast<const char*>(&cursor), sizeof cursor},
                               .amount = 20});
  EXPECT_EQ(reply.status, Status::kOk);
  for (std::string_view rest = reply.data; !rest.empty();) {
    shm::ListedSize size = 0;
    std::memcpy(&size, rest.data(), sizeof size);
    seen.emplace(rest.substr(sizeof size, size));
    rest.remove_prefix(sizeof size + size);
  }
  return reply.integer;
}

TEST_P(Seeded, ScanMissesNothingAcrossResizes) {
  Rig rig(Policy::kNoEviction, 64 * kMiB, GetParam());
  shm::Random random(rig.seed());
  rig.fill("stays", 300, 1);
  rig.fill("stale", 50, 1, 1);
  rig.advance_ms(2);
  std::multiset<std::string> seen;
  uint64_t cursor = 0;
  for (int steps = 0; (cursor = scan_step(rig, "sta*", cursor, seen)) != 0; ++steps) {
    ASSERT_LT(steps, 10'000);
    if (steps % 6 != 0) continue;
    const uint32_t buckets = rig.keyspace().dict(0).bucket_count();
    if (steps % 12 == 0) {
      rig.fill("passing", 2000 + static_cast<int>(random.below(3000)), 1, 1);
    } else {
      rig.advance_ms(2);
      rig.engine().cycle().begin_slow();
      rig.finish_background_work();
    }
    ASSERT_NE(rig.keyspace().dict(0).bucket_count(), buckets);
  }
  for (int i = 0; i < 300; ++i) EXPECT_GE(seen.erase("stays" + std::to_string(i)), 1) << i;
  EXPECT_TRUE(seen.empty()) << *seen.begin();
  EXPECT_TRUE(rig.audit());
}

TEST(Model, ScanOfAQuietTableNamesEachKeyOnce) {
  Rig rig;
  rig.fill("key", 1234, 1);
  std::multiset<std::string> seen;
  for (uint64_t cursor = 0; (cursor = scan_step(rig, "*", cursor, seen)) != 0;) {
  }
  EXPECT_EQ(seen.size(), 1234);
  EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), 1234);
}

TEST(Model, LargestKeyAndValueFitAndOneMoreByteDoesNot) {
  Rig rig(Policy::kNoEviction, 128 * kMiB);
  const std::string bytes(shm::kMaxValueSize + 1, 'x');
  const auto first = [&](size_t size) { return std::string_view(bytes).substr(0, size); };
  EXPECT_EQ(rig.set(first(shm::kMaxKeySize + 1), ""), Status::kTooLarge);
  EXPECT_EQ(rig.set("key", bytes), Status::kTooLarge);
  EXPECT_EQ(rig.keyspace().used_memory(), 0);
  ASSERT_EQ(rig.set(first(shm::kMaxKeySize), first(shm::kMaxValueSize)), Status::kOk);
  rig.reopen();
  EXPECT_TRUE(rig.read(first(shm::kMaxKeySize)).value().value == first(shm::kMaxValueSize));
}

class AtMaxmemory : public testing::TestWithParam<Policy> {};
INSTANTIATE_TEST_SUITE_P(Model, AtMaxmemory,
                         testing::Values(Policy::kNoEviction, Policy::kVolatileTtl,
                                         Policy::kVolatileRandom, Policy::kVolatileLru,
                                         Policy::kVolatileLfu, Policy::kAllKeysRandom,
                                         Policy::kAllKeysLru, Policy::kAllKeysLfu,
                                         Policy::kVolatileLrm, Policy::kAllKeysLrm,
                                         Policy::kAllKeysS3Fifo, Policy::kVolatileS3Fifo));

TEST_P(AtMaxmemory, AgreesAndStaysWithinTheLimit) {
  Trial trial(GetParam(), 2 * kMiB, static_cast<int>(GetParam()));
  for (const uint64_t largest_value : {3000, 100'000, 500}) {
    trial.workload.shape = {.keys = 4000,
                            .largest_value = largest_value,
                            .one_large_value_in = 3,
                            .longest_ttl_ms = 20'000,
                            .one_flush_in = 10'000};
    trial.run(5000);
  }
  EXPECT_EQ(trial.model.evictions() == 0, GetParam() == Policy::kNoEviction);
  EXPECT_EQ(trial.model.refusals() == 0, evicts_any_key(GetParam()));
}

TEST_P(AtMaxmemory, AgreesWhenTheMemoryRunsOutFirst) {
  Trial trial(GetParam(), 64 * kMiB, static_cast<int>(GetParam()));
  trial.rig.memory.room = 4 * kMiB;
  trial.workload.shape = {.largest_value = 60'000, .one_large_value_in = 3, .one_flush_in = 50'000};
  trial.run(5000);
  EXPECT_GT(trial.model.evictions() + trial.model.refusals(), 0);
}

// The workload uses databases 0, 1, 7 and 15. These are the policies of 1, of 7, and of the others.
using Policies = std::tuple<Policy, Policy, Policy>;

class WithOwnLimits : public testing::TestWithParam<Policies> {
 protected:
  WithOwnLimits() {
    rig.settings.databases = {{1, kMiB, std::get<0>(GetParam())},
                              {7, kMiB, std::get<1>(GetParam())}};
    rig.configure();
    trial.workload.shape = {.keys = 4000,
                            .largest_value = 100'000,
                            .one_large_value_in = 2,
                            .longest_ttl_ms = 20'000,
                            .one_flush_in = 50'000};
  }

  Trial trial{std::get<2>(GetParam()), 4 * kMiB, static_cast<uint64_t>(std::get<0>(GetParam()))};
  Rig& rig = trial.rig;
  Model& model = trial.model;
};
INSTANTIATE_TEST_SUITE_P(
    Model, WithOwnLimits,
    testing::Values(Policies{Policy::kNoEviction, Policy::kVolatileLru, Policy::kAllKeysLru},
                    Policies{Policy::kAllKeysLfu, Policy::kVolatileTtl, Policy::kNoEviction},
                    Policies{Policy::kAllKeysRandom, Policy::kAllKeysLrm, Policy::kAllKeysRandom},
                    Policies{Policy::kAllKeysS3Fifo, Policy::kNoEviction, Policy::kVolatileS3Fifo},
                    Policies{Policy::kVolatileS3Fifo, Policy::kAllKeysS3Fifo,
                             Policy::kAllKeysS3Fifo}));

TEST_P(WithOwnLimits, EachDatabaseKeepsToItsLimitAndPolicy) {
  trial.run(7000);
  const auto [first, second, shared] = GetParam();
  for (const auto& [database, policy] : {std::pair(1, first), {7, second}, {0, shared}}) {
    EXPECT_EQ(model.evictions(database) == 0, policy == Policy::kNoEviction) << database;
    if (policy == Policy::kNoEviction || evicts_any_key(policy)) {
      EXPECT_EQ(model.refusals(database) == 0, evicts_any_key(policy)) << database;
    }
  }
}

TEST_P(WithOwnLimits, NoneEvictsAnotherWhenTheMemoryRunsOutFirst) {
  rig.memory.room = 4 * kMiB;
  trial.run(2500);
  EXPECT_LE(rig.keyspace().segment_size(), 4 * kMiB);
  EXPECT_GT(model.evictions() + model.refusals(), 0);
}

TEST_P(WithOwnLimits, AgreesWhileLimitsComeAndGo) {
  const std::vector<config::DatabaseLimit> both = rig.settings.databases;
  for (int done = 0; done < 4000 && !HasFailure(); ++done) {
    if (done % 400 == 399) {
      rig.settings.databases = both;
      std::erase_if(rig.settings.databases, [&](auto) { return trial.workload.one_in(2); });
      rig.configure();
    }
    for (int database = 0; database < shm::kDatabases; ++database) {
      const int partition = rig.keyspace().partitions().of(database);
      model.was_over_limit[database] = rig.keyspace().excess_in(partition) != 0;
    }
    model.check(trial.workload.next(model.contents(), rig.clock.wall_ms));
    trial.meanwhile();
    ASSERT_LE(rig.keyspace().used_memory(), *rig.settings.maxmemory);
  }
  EXPECT_TRUE(holds_exactly(rig, model.contents()));
}

class Evicting : public testing::TestWithParam<Policy> {};
INSTANTIATE_TEST_SUITE_P(Model, Evicting,
                         testing::Values(Policy::kVolatileTtl, Policy::kAllKeysRandom,
                                         Policy::kAllKeysLru, Policy::kAllKeysLfu,
                                         Policy::kAllKeysS3Fifo));

TEST_P(Evicting, NoSizeClassKeepsMemoryForGood) {
  constexpr uint64_t kLimit = 8 * kMiB;
  Rig rig(GetParam(), kLimit);
  int phase = 0;
  for (const int size : {600, 500'000, 1500, 700}) {
    const int count = static_cast<int>(kLimit * 5 / 4) / size;
    ASSERT_NO_FATAL_FAILURE(rig.fill(std::to_string(++phase) + ":", count, size, 1'000'000));
    rig.advance_ms(1000);
    EXPECT_LE(rig.keyspace().used_memory(), kLimit);
    EXPECT_GE(rig.keyspace().used_memory(), kLimit * 9 / 10);
    EXPECT_LE(rig.keyspace().segment_size(), store::segment_size_for(kLimit));
    ASSERT_TRUE(rig.audit());
  }
}

TEST(Model, CompactionMovesEveryKindOfChunk) {
  Rig rig(Policy::kNoEviction, 8 * kMiB);
  Model model(rig);
  for (const size_t size : {100, 5000, 1000, 9000, 300}) {
    const auto name = [&](int i) { return std::to_string(size) + ":" + std::to_string(i); };
    int count = 0;
    for (const uint64_t before = model.refusals(); model.refusals() == before; ++count) {
      model.check(
          {.op = Op::kSet, .key = name(count), .value = std::string(size, 'a' + count % 26)});
    }
    EXPECT_GE(rig.keyspace().used_memory(), 8 * kMiB - 3 * shm::kPageSize);
    // What stays is spread over every page.
    for (int i = 0; i < count; ++i) {
      if (i % 7 != 0) model.check({.op = Op::kDelete, .key = name(i)});
    }
    ASSERT_TRUE(holds_exactly(rig, model.contents()));
  }
  EXPECT_GT(rig.keyspace().statistics().moved_chunks, 1000);
}

TEST(Audit, FindsEachKindOfDamage) {
  using Damage = void (*)(shm::Header&, store::Slot);
  const std::array<Damage, 4> damages{
      [](shm::Header&, store::Slot slot) { slot.bucket->tags[slot.index] = 0; },
      [](shm::Header&, store::Slot slot) { slot.bucket->items[slot.index] += 1; },
      [](shm::Header& in, store::Slot slot) { shm::at<shm::Item>(in, slot.item())->deadline = 1; },
      [](shm::Header& in, store::Slot slot) { shm::at<shm::Item>(in, slot.item())->state += 99; }};
  for (const Damage damage : damages) {
    Rig rig;
    rig.fill("key", 100, 50);
    ASSERT_TRUE(rig.audit());
    damage(rig.memory.segment(), rig.keyspace().find(rig.key("key7")));
    EXPECT_FALSE(rig.audit());
  }
}

TEST(Audit, FindsALeakWhichASuccessorMends) {
  Rig rig;
  rig.fill("key", 100, 50);
  rig.keyspace().dict(0).remove(rig.keyspace().find(rig.key("key7")));
  EXPECT_STREQ(rig.audit().message(), "a chunk has leaked");
  rig.reopen();
  EXPECT_TRUE(rig.audit());
}

}  // namespace
}  // namespace larder::unit
