// allkeys-s3fifo and volatile-s3fifo: what they keep, and what their queues cost.
#include <cmath>
#include <deque>
#include <map>

#include "tests/store/rig.hpp"

namespace larder::unit {
namespace {

using enum config::Policy;

// The algorithm as published, with exact queues and ghosts.
class ExactS3Fifo {
 public:
  explicit ExactS3Fifo(size_t capacity) : capacity_(capacity) {}

  bool hit(int key) {
    if (const auto found = hits_.find(key); found != hits_.end()) {
      found->second = std::min(found->second + 1, 3);
      return true;
    }
    while (hits_.size() == capacity_) turn();
    (std::erase(ghosts_, key) != 0 ? main_ : small_).push_back(key);
    hits_[key] = 0;
    return false;
  }

 private:
  void turn() {
    const bool from_small = small_.size() * 10 >= capacity_;
    std::deque<int>& queue = from_small ? small_ : main_;
    const int key = queue.front();
    queue.pop_front();
    if (int& hits = hits_[key]; hits >= (from_small ? 2 : 1)) {
      hits = from_small ? 0 : hits - 1;
      return main_.push_back(key);
    }
    hits_.erase(key);
    if (from_small) ghosts_.push_back(key);
    if (ghosts_.size() > capacity_ * 9 / 10) ghosts_.pop_front();
  }

  size_t capacity_;
  std::map<int, int> hits_;
  std::deque<int> small_, main_, ghosts_;
};

constexpr size_t kCachedKeys = 400;
constexpr int64_t kDay = 86'400'000;

// Zipf over 5,000 keys, and every so often a scan of keys that never come again.
template <class Hit>
double miss_ratio(uint64_t seed, Hit hit) {
  constexpr int kRequests = 30'000;
  shm::Random random(seed);
  double misses = 0;
  for (int i = 0; i < kRequests; ++i) {
    const double draw = static_cast<double>(random.below(1'000'000)) / 1e6;
    misses += hit(i % 2000 >= 1600 ? -i : static_cast<int>(std::pow(5000, draw))) ? 0 : 1;
  }
  return misses / kRequests;
}

double miss_ratio_of(Rig& rig, int64_t ttl = kNoDeadline) {
  const uint64_t full = rig.keyspace().size() + kCachedKeys;
  return miss_ratio(rig.seed(), [&](int key) {
    rig.advance_ms(1);
    if (rig.get(std::to_string(key)) == Status::kOk) return true;
    if (rig.keyspace().size() == full) rig.evict_one();
    rig.set(std::to_string(key), "v", ttl);
    return false;
  });
}

void switch_policy(Rig& rig, config::Policy policy) {
  rig.settings.maxmemory_policy = policy;
  rig.configure();
}

void read_twice(Rig& rig, const std::string& prefix, int count, int database = 0) {
  for (int i = 0; i < 2 * count; ++i) rig.get(prefix + std::to_string(i / 2), database);
}

void set_together(Rig& rig, const std::string& prefix, int count) {
  std::deque<std::string> names;
  std::vector<store::Change> batch;
  batch.reserve(count);
  for (int i = 0; i < count; ++i) {
    batch.push_back({.key = rig.key(names.emplace_back(prefix + std::to_string(i))), .value = "v"});
  }
  rig.engine().begin_batch();
  ASSERT_FALSE(rig.keyspace().commit(batch));
}

// About how many entries must be looked at before the queues are within their allowance.
int sweeping_backlog(Rig& rig) {
  int entries = 0;
  rig.clock.us_per_reading = 1000;
  for (; rig.engine().evictor().has_work(); entries += 32) {
    rig.engine().evictor().step(store::Budget(rig.clock, 1));
  }
  return entries;
}

TEST(S3Fifo, MissesAsTheExactAlgorithmDoesAndLessThanLru) {
  Rig rig(kAllKeysS3Fifo);
  Rig lru(kAllKeysLru);
  ExactS3Fifo exact(kCachedKeys);
  const double misses = miss_ratio_of(rig);
  EXPECT_NEAR(misses, miss_ratio(rig.seed(), [&](int key) { return exact.hit(key); }), 0.005);
  EXPECT_LT(misses, miss_ratio_of(lru) - 0.04);
}

TEST(S3Fifo, ItsQueuesCountTowardMaxmemory) {
  Rig rig(kAllKeysLru, kMiB);
  rig.fill("key", 30'000, 1);
  const uint64_t keys = rig.keyspace().size();
  const uint64_t heap = rig.keyspace().used_memory();
  switch_policy(rig, kAllKeysS3Fifo);
  EXPECT_EQ(rig.keyspace().used_memory(), heap + 16 * keys);
  rig.finish_background_work();
  EXPECT_LE(rig.keyspace().used_memory(), kMiB);
  rig.fill("new", 5000, 1);
  const uint64_t used = rig.keyspace().used_memory();
  EXPECT_LE(used, kMiB);
  switch_policy(rig, kAllKeysLru);
  EXPECT_EQ(rig.keyspace().used_memory(), used - 16 * rig.keyspace().size());
}

TEST(S3Fifo, ItsQueuesTakeNoRoomInAFullBacking) {
  const auto keys_kept = [](config::Policy policy) {
    Rig rig(policy);
    rig.memory.room = 2 * kMiB;
    for (int i = 0; rig.keyspace().statistics().evicted == 0 && i < 100'000; ++i) {
      EXPECT_EQ(rig.set(std::to_string(i), "v"), Status::kOk);
    }
    return rig.keyspace().size();
  };
  EXPECT_GE(keys_kept(kAllKeysS3Fifo), keys_kept(kAllKeysRandom) * 98 / 100);
}

TEST(S3Fifo, ChurnWithNoIdleTimeKeepsItsQueuesBounded) {
  Rig rig(kAllKeysS3Fifo);
  rig.fill("stays", 500, 1);
  for (int i = 0; i < 30'000; ++i) {
    const std::string name = i % 2 == 0 ? "again" : std::to_string(i);
    rig.set(name, "v");
    rig.run({.op = Op::kDelete, .key = rig.key(name)});
  }
  EXPECT_LT(sweeping_backlog(rig), 1000);
  ASSERT_TRUE(rig.evict_one());
  EXPECT_FALSE(rig.read("stays0")) << "sweeping keeps the order";
}

TEST(S3Fifo, LargeBatchesAndFlushesKeepItsQueuesBounded) {
  Rig rig(kAllKeysS3Fifo);
  for (int round = 0; round < 10; ++round) {
    set_together(rig, std::to_string(round) + ":", 10'000);
    rig.run({.op = Op::kClearAll});
  }
  EXPECT_LT(sweeping_backlog(rig), 20'000);
}

TEST(S3Fifo, ABatchThatFillsAnEmptyCacheIsEvictedInOrder) {
  Rig rig(kAllKeysS3Fifo, kMiB);
  set_together(rig, "key", 6000);
  EXPECT_EQ(rig.keyspace().size(), 6000);
  rig.advance_ms(1);
  for (int i = 0; i < 3000; ++i) ASSERT_TRUE(rig.evict_one());
  EXPECT_EQ(rig.count_present("key", 3000), 0);
  set_together(rig, "next", 6000);
  EXPECT_EQ(rig.count_present("next", 6000), 6000);
  EXPECT_LE(rig.keyspace().used_memory(), kMiB);
}

TEST(S3Fifo, KeepsHotKeysAndFindsTheRestAfterAnyUpheaval) {
  using Upheaval = void (*)(Rig&);
  const std::map<std::string, Upheaval> upheavals = {
      {"restart", [](Rig& rig) { rig.reopen(); }},
      {"switch",
       [](Rig& rig) {
         switch_policy(rig, kAllKeysLfu);
         rig.fill("unseen", 100, 1000);
         switch_policy(rig, kAllKeysS3Fifo);
       }},
      {"flush", [](Rig& rig) { rig.keyspace().clear(0); }},
      {"swap", [](Rig& rig) { rig.keyspace().swap(0, 3); }}};
  for (const auto& [name, upheaval] : upheavals) {
    SCOPED_TRACE(name);
    Rig rig(kAllKeysS3Fifo, kMiB);
    rig.fill("hot", 100, 1000, kNoDeadline, 3);
    rig.fill("cold", 400, 1000);
    read_twice(rig, "hot", 100, 3);
    upheaval(rig);
    rig.fill("scan", 3000, 1000);
    const bool swapped = name == "swap";
    EXPECT_EQ(rig.count_present("hot", 100, swapped ? 0 : 3), 100);
    EXPECT_EQ(rig.count_present("cold", 400, swapped ? 3 : 0), 0);
    EXPECT_EQ(rig.count_present("unseen", 100), 0);
    while (rig.evict_one()) {
    }
    EXPECT_EQ(rig.keyspace().size(), 0);
    EXPECT_TRUE(rig.audit());
  }
}

// ---- volatile-s3fifo ----

void give_ttl(Rig& rig, const std::string& name, int64_t ttl = kDay) {
  ASSERT_EQ(rig.run({.op = Op::kExpire, .key = rig.key(name), .time = ttl}).status, Status::kOk);
}

void commit_deadlines(Rig& rig, const std::string& prefix, int count, int64_t deadline,
                      std::vector<store::Change> batch = {}) {
  std::deque<std::string> names;
  for (int i = 0; i < count; ++i) {
    batch.push_back({.kind = store::Change::kDeadline,
                     .cause = store::Cause::kTransaction,
                     .key = rig.key(names.emplace_back(prefix + std::to_string(i))),
                     .deadline = deadline});
  }
  ASSERT_FALSE(rig.keyspace().commit(batch));
}

void evict(Rig& rig, uint64_t count) {
  const uint64_t left = rig.keyspace().size() - count;
  while (rig.keyspace().size() > left) ASSERT_TRUE(rig.evict_one());
}

TEST(VolatileS3Fifo, MissesAsTheExactAlgorithmDoesAmongKeysWithoutATtl) {
  Rig rig(kVolatileS3Fifo);
  rig.fill("lasting", 5000, 1);
  ExactS3Fifo exact(kCachedKeys);
  EXPECT_NEAR(miss_ratio_of(rig, kDay),
              miss_ratio(rig.seed(), [&](int key) { return exact.hit(key); }), 0.005);
  EXPECT_EQ(rig.count_present("lasting", 5000), 5000);
}

// In these two the queues have plenty of other keys, so a key that failed to join would go last.
TEST(VolatileS3Fifo, AKeyJoinsTheQueueWhenItGainsATtl) {
  Rig rig(kVolatileS3Fifo);
  for (const char* prefix : {"expire", "set", "batch"}) rig.fill(prefix, 100, 1);
  rig.fill("set", 100, 1, kDay);
  commit_deadlines(rig, "batch", 100, rig.clock.wall_ms + kDay);
  for (int i = 0; i < 100; ++i) give_ttl(rig, "expire" + std::to_string(i));
  rig.fill("later", 100, 1, kDay);
  for (const char* prefix : {"set", "batch", "expire"}) {
    evict(rig, 100);
    EXPECT_EQ(rig.count_present(prefix, 100), 0) << prefix;
  }
}

TEST(VolatileS3Fifo, AKeyThatGainsATtlJoinsWhateverTicketAnEarlierPolicyGaveIt) {
  for (const int early : {0, 100}) {
    Rig rig(kAllKeysS3Fifo);
    rig.fill("key", 100, 1);
    switch_policy(rig, kVolatileS3Fifo);
    commit_deadlines(rig, "key", early, rig.clock.wall_ms + kDay);
    sweeping_backlog(rig);
    commit_deadlines(rig, "key", 100, rig.clock.wall_ms + kDay);
    rig.fill("later", 100, 1, kDay);
    evict(rig, 100);
    EXPECT_EQ(rig.count_present("key", 100), 0) << early;
  }
}

TEST(VolatileS3Fifo, AKeyLeavesTheQueueWhenItLosesItsTtl) {
  Rig rig(kVolatileS3Fifo);
  for (const char* prefix : {"persist", "set", "batch", "timed"}) rig.fill(prefix, 100, 1, kDay);
  for (int i = 0; i < 100; ++i) {
    rig.run({.op = Op::kPersist, .key = rig.key("persist" + std::to_string(i))});
  }
  rig.fill("set", 100, 1);
  commit_deadlines(rig, "batch", 100, kNoDeadline);
  evict(rig, 100);
  EXPECT_EQ(rig.count_present("timed", 100), 0);
  EXPECT_FALSE(rig.evict_one());

  commit_deadlines(rig, "batch", 100, rig.clock.wall_ms + kDay);
  rig.fill("later", 100, 1, kDay);
  evict(rig, 100);
  EXPECT_EQ(rig.count_present("batch", 100), 0) << "a key can join again";
}

TEST(VolatileS3Fifo, ANewTtlKeepsAKeysTurn) {
  Rig rig(kVolatileS3Fifo);
  rig.fill("first", 100, 1, kDay);
  rig.fill("second", 100, 1, kDay);
  commit_deadlines(rig, "first", 100, rig.clock.wall_ms + 2 * kDay);
  evict(rig, 100);
  EXPECT_EQ(rig.count_present("first", 100), 0);
}

TEST(VolatileS3Fifo, TtlsThatComeAndGoKeepItsQueuesBounded) {
  Rig rig(kVolatileS3Fifo);
  rig.fill("lasting", 20'000, 1);
  for (int i = 0; i < 20'000; ++i) {
    const std::string name = "lasting" + std::to_string(i % 2 == 0 ? 0 : i);
    give_ttl(rig, name);
    rig.run({.op = Op::kPersist, .key = rig.key(name)});
  }
  EXPECT_LT(sweeping_backlog(rig), 1000);
}

TEST(VolatileS3Fifo, KeepsHotKeysAndThoseWithoutATtlAfterARestartOrAChangeOfPolicy) {
  for (const auto before : {kVolatileS3Fifo, kAllKeysS3Fifo, kAllKeysLfu}) {
    SCOPED_TRACE(config::name_of(before));
    Rig rig(before, kMiB);
    rig.fill("lasting", 200, 1000);
    rig.fill("hot", 100, 1000, kDay, 3);
    rig.fill("cold", 300, 1000, kDay);
    if (before == kAllKeysLfu) switch_policy(rig, kVolatileS3Fifo);
    read_twice(rig, "hot", 100, 3);
    before == kVolatileS3Fifo ? rig.reopen() : switch_policy(rig, kVolatileS3Fifo);
    rig.fill("scan", 3000, 1000, kDay);
    EXPECT_EQ(rig.count_present("hot", 100, 3), 100);
    EXPECT_EQ(rig.count_present("cold", 300), 0);
    evict(rig, rig.keyspace().size() - 200);
    EXPECT_FALSE(rig.evict_one());
    EXPECT_EQ(rig.count_present("lasting", 200), 200);

    switch_policy(rig, kAllKeysS3Fifo);
    rig.fill("scan", 3000, 1000, kDay);
    EXPECT_EQ(rig.count_present("lasting", 200), 0);
    EXPECT_TRUE(rig.audit());
  }
}

TEST(VolatileS3Fifo, FindsItsOnlyCandidateAtOnceAfterARestart) {
  Rig rig(kVolatileS3Fifo);
  rig.fill("lasting", 20'000, 1);
  rig.set("timed", "v", kDay, 15);
  rig.reopen();
  EXPECT_TRUE(rig.evict_one());
  EXPECT_FALSE(rig.read("timed", 15));
}

TEST(VolatileS3Fifo, LooksPastAMainQueueOfKeysThatTheBatchPersists) {
  Rig rig(kVolatileS3Fifo, 2 * kMiB);
  const std::string value(1'200'000, 'v');
  rig.fill("persisted", 100, 1, kDay);
  rig.set("other", value, kDay);
  commit_deadlines(rig, "persisted", 100, kNoDeadline, {{.key = rig.key("new"), .value = value}});
  EXPECT_EQ(rig.count_present("persisted", 100), 100);
  EXPECT_FALSE(rig.read("other"));
}

}  // namespace
}  // namespace larder::unit
