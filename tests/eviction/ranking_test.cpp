// The pool, its scores, and the access words behind them.
#include <cmath>

#include "daemon/eviction/ranked_victims.hpp"
#include "tests/store/rig.hpp"
#include "tests/support/lfu_table.hpp"

namespace larder::unit {
namespace {

using enum config::Policy;
using eviction::Pool;
using eviction::Ranking;
using shm::Touch;

constexpr int64_t kMinute = 60'000;

eviction::AccessTracker& tracker(Rig& rig) { return rig.engine().evictor().tracker(); }

shm::Access access_of(Rig& rig, std::string_view name) {
  return rig.keyspace().view(rig.keyspace().find(rig.key(name))).access();
}

uint32_t counter_of(Rig& rig, std::string_view name) {
  return tracker(rig).counter(access_of(rig, name));
}

shm::Access counted_now(Rig& rig, uint32_t counter) {
  return shm::counted_word(shm::AccessKind::kFrequency, tracker(rig).now(), counter);
}

void set_counter(Rig& rig, std::string_view name, uint32_t counter) {
  rig.keyspace().set_access(rig.keyspace().find(rig.key(name)), counted_now(rig, counter));
}

void touch(Rig& rig, std::string_view name, Touch::Kind kind, uint32_t seen = 0) {
  const Touch one{.hash = rig.key(name).hash, .counter = seen, .database = 0, .kind = kind};
  tracker(rig).apply({&one, 1});
}

std::vector<uint64_t> drain(Pool& pool) {
  std::vector<uint64_t> hashes;
  while (const auto best = pool.take_best()) hashes.push_back(best->hash);
  return hashes;
}

TEST(Pool, GivesTheHighestScoreAndThenTheEarlierEntrant) {
  Pool pool;
  uint64_t hash = 0;
  for (const uint64_t score : {5, 9, 5, 0, 9}) pool.offer({score, hash++, 0});
  EXPECT_EQ(drain(pool), (std::vector<uint64_t>{1, 4, 0, 2, 3}));
}

TEST(Pool, WhenFullAdmitsOnlyAScoreAboveItsLowest) {
  Pool pool;
  for (uint64_t score = 25; score >= 10; --score) pool.offer({score, score, 0});
  EXPECT_FALSE(pool.admits(10));
  pool.offer({10, 98, 0});
  pool.offer({11, 99, 0});
  const auto hashes = drain(pool);
  ASSERT_EQ(hashes.size(), 16);
  EXPECT_EQ(hashes[0], 25);
  EXPECT_EQ(hashes[14], 11);
  EXPECT_EQ(hashes[15], 99);
}

TEST(Pool, HoldsAKeyOncePerDatabase) {
  Pool pool;
  for (const auto& each : {eviction::Candidate{9, 1, 0}, {5, 1, 3}, {2, 1, 0}}) pool.offer(each);
  EXPECT_EQ(pool.size(), 2);
  EXPECT_EQ(pool.take_best().value().database, 3);
  EXPECT_EQ(pool.take_best().value().score, 2);
}

TEST(Pool, PassesOverKeysThatChangedSinceTheyEntered) {
  Rig rig(kVolatileLru);
  rig.settings.maxmemory_samples = 100;
  rig.configure();
  for (const char* name : {"first", "read", "persisted", "deleted", "next", "last"}) {
    rig.set(name, "v", kMinute);
    rig.advance_ms(1);
  }
  ASSERT_TRUE(rig.evict_one());
  EXPECT_FALSE(rig.read("first"));
  rig.get("read");
  rig.keyspace().set_deadline(rig.key("persisted"), rig.keyspace().find(rig.key("persisted")),
                              kNoDeadline);
  rig.run({.op = Op::kDelete, .key = rig.key("deleted")});
  ASSERT_TRUE(rig.evict_one());
  EXPECT_FALSE(rig.read("next"));
  EXPECT_EQ(rig.keyspace().size(), 3);
}

TEST(Pool, ChecksAScoreAgainThoughSamplingMissesTheKey) {
  Rig rig(kAllKeysLru);
  rig.fill("old", 500, 1);
  rig.fill("other", 500, 1, kNoDeadline, 1);
  rig.advance_ms(1);
  for (int i = 0; i < 500; ++i) rig.get("other" + std::to_string(i), 1);
  for (int i = 0; i < 20; ++i) rig.evict_one();
  rig.advance_ms(1);
  for (int i = 0; i < 500; ++i) rig.get("old" + std::to_string(i));
  for (int i = 0; i < 20; ++i) rig.evict_one();
  EXPECT_EQ(rig.keyspace().dict(0).size(), 480);
  EXPECT_EQ(rig.keyspace().dict(1).size(), 480);
}

TEST(Score, OrdersByDeadlineStampOrCounterAndThenStamp) {
  Rig rig(kAllKeysLfu);
  const auto score = [&](Ranking ranking, shm::Access access, int64_t deadline = kNoDeadline) {
    return eviction::score(ranking, tracker(rig), access, deadline);
  };
  EXPECT_EQ(score(Ranking::kNearestDeadline, 0, 1000), UINT64_MAX - 1000);

  const shm::Access used = shm::recency_word(tracker(rig).now());
  const shm::Access counted = counted_now(rig, 7);
  const uint64_t at_first = score(Ranking::kOldestStamp, used);
  rig.advance_ms(10);
  EXPECT_EQ(score(Ranking::kOldestStamp, used), at_first);
  EXPECT_GT(at_first, score(Ranking::kOldestStamp, shm::recency_word(tracker(rig).now())));
  EXPECT_GT(score(Ranking::kLowestCounter, counted),
            score(Ranking::kLowestCounter, counted_now(rig, 7)));
  EXPECT_LT(score(Ranking::kLowestCounter, counted),
            score(Ranking::kLowestCounter, counted_now(rig, 6)));
}

TEST(Lru, ATouchProtectsAKeyAndAPeekDoesNot) {
  Rig rig(kAllKeysLru);
  for (const char* name : {"touched", "peeked", "newest"}) {
    rig.set(name, "v");
    rig.advance_ms(1);
  }
  rig.run({.op = Op::kPeek, .key = rig.key("peeked")});
  rig.engine().evictor().collect_touches_with([&] { touch(rig, "touched", Touch::kRefresh); });
  ASSERT_TRUE(rig.evict_one());
  EXPECT_FALSE(rig.read("peeked"));
}

TEST(Lrm, EvictsByLastWriteAndIgnoresReads) {
  for (const auto policy : {kAllKeysLrm, kVolatileLrm}) {
    Rig rig(policy);
    rig.settings.maxmemory_samples = 100;
    rig.configure();
    for (const char* name : {"renewed", "rewritten", "read", "touched", "newest"}) {
      rig.set(name, "v", kMinute);
      rig.advance_ms(1);
    }
    rig.set("rewritten", "w", kMinute);
    rig.advance_ms(1);
    rig.run({.op = Op::kExpire, .key = rig.key("renewed"), .time = kMinute});
    rig.advance_ms(1);
    rig.get("read");
    touch(rig, "touched", Touch::kRefresh);
    for (const char* name : {"read", "touched", "newest", "rewritten", "renewed"}) {
      ASSERT_TRUE(rig.evict_one());
      EXPECT_FALSE(rig.read(name)) << name;
    }
  }
}

TEST(Touches, DeleteOnlyAKeyThatHasExpired) {
  Rig rig;
  rig.set("key", "v", 10);
  rig.advance_ms(10);
  touch(rig, "key", Touch::kExpired);
  EXPECT_TRUE(rig.read("key"));
  rig.advance_ms(1);
  touch(rig, "key", Touch::kExpired);
  EXPECT_FALSE(rig.read("key"));
}

TEST(Lfu, StartsAtFiveAndSurvivesAnOverwrite) {
  Rig rig(kAllKeysLfu);
  rig.set("key", "v");
  EXPECT_EQ(counter_of(rig, "key"), 5);
  rig.get("key");
  EXPECT_EQ(counter_of(rig, "key"), 6);
  set_counter(rig, "key", 255);
  rig.set("key", "w");
  EXPECT_EQ(counter_of(rig, "key"), 255);
}

TEST(Lfu, CountersClimbAsInRedis) {
  for (const auto [factor, hits, mean] : test::kLfuTable) {
    Rig rig(kAllKeysLfu);
    rig.settings.lfu_log_factor = factor;
    rig.configure();
    eviction::AccessTracker& counting = tracker(rig);
    const int keys = std::clamp(500'000 / hits, 1, 200);
    double sum = 0;
    for (int key = 0; key < keys; ++key) {
      shm::Access access = counting.fresh();
      for (int hit = 1; hit < hits; ++hit) access = counting.accessed(access);
      sum += counting.counter(access);
    }
    // One counter's spread is about sqrt(steps / 3).
    const bool certain = factor == 0 || mean == 255;
    const double tolerance = certain ? 0 : 0.1 + 4 * std::sqrt((mean - 5) / 3 / keys);
    EXPECT_NEAR(sum / keys, mean, tolerance) << "factor " << factor << ", hits " << hits;
  }
}

TEST(Lfu, DecaysByOneEachPeriodDownToZero) {
  for (const auto [period, minutes, left] : std::initializer_list<std::array<int, 3>>{
           {1, 0, 20}, {1, 3, 17}, {2, 5, 18}, {1, 500, 0}, {0, 500, 20}}) {
    Rig rig(kAllKeysLfu);
    rig.settings.lfu_decay_time = period;
    rig.settings.lfu_log_factor = 0;
    rig.configure();
    rig.set("key", "v");
    set_counter(rig, "key", 20);
    rig.advance_ms(minutes * kMinute + 1000);
    EXPECT_EQ(counter_of(rig, "key"), left);
    rig.get("key");
    EXPECT_EQ(counter_of(rig, "key"), left + 1) << "an access decays, and then counts";
  }
}

TEST(Lfu, EqualCountersGoOldestFirst) {
  Rig rig(kAllKeysLfu);
  rig.settings.maxmemory_samples = 100;
  rig.configure();
  for (int i = 0; i < 30; ++i) {
    rig.set(std::to_string(i), "v");
    rig.advance_ms(10);
  }
  for (int i = 0; i < 30; ++i) {
    rig.evict_one();
    ASSERT_FALSE(rig.read(std::to_string(i))) << i;
  }
}

TEST(Lfu, TouchesAreThinnedByHowFarTheCounterHasRisen) {
  Rig rig(kAllKeysLfu);
  rig.set("key", "v");
  const auto accepted = [&](Touch::Kind kind, uint32_t seen, uint32_t current) {
    constexpr int kTouches = 5000;
    double count = 0;
    for (int i = 0; i < kTouches; ++i) {
      set_counter(rig, "key", current);
      touch(rig, "key", kind, seen);
      count += counter_of(rig, "key") - current;
    }
    return count / kTouches;
  };
  EXPECT_EQ(accepted(Touch::kIncrement, 9, 9), 1);
  EXPECT_EQ(accepted(Touch::kIncrement, 9, 7), 1);
  EXPECT_NEAR(accepted(Touch::kIncrement, 6, 9), 11.0 / 41, 0.03);
  EXPECT_NEAR(accepted(Touch::kIncrement, 5, 6), 1.0 / 11, 0.02);
  EXPECT_EQ(accepted(Touch::kIncrement, 255, 255), 0);
  EXPECT_EQ(accepted(Touch::kRefresh, 5, 5), 0);
}

}  // namespace
}  // namespace larder::unit
