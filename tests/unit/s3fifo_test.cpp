// allkeys-s3fifo: what it keeps, and what its queues cost.
#include <cmath>
#include <deque>
#include <map>

#include "tests/unit/rig.hpp"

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

double miss_ratio_of(Rig& rig) {
  return miss_ratio(rig.seed(), [&](int key) {
    rig.advance_ms(1);
    if (rig.get(std::to_string(key)) == Status::kOk) return true;
    if (rig.keyspace().size() == kCachedKeys) rig.engine().evictor().evict_one();
    rig.set(std::to_string(key), "v");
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
  ASSERT_TRUE(rig.engine().evictor().evict_one());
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
  for (int i = 0; i < 3000; ++i) ASSERT_TRUE(rig.engine().evictor().evict_one());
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
    while (rig.engine().evictor().evict_one()) {
    }
    EXPECT_EQ(rig.keyspace().size(), 0);
    EXPECT_TRUE(rig.audit());
  }
}

}  // namespace
}  // namespace larder::unit
