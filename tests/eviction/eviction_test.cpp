// Which keys go at maxmemory, and when none may.
#include "tests/store/rig.hpp"

namespace larder::unit {
namespace {

using enum config::Policy;

constexpr size_t kSize = 1000;  // about 900 such values fill a mebibyte
constexpr int64_t kHour = 3'600'000;

// Sets keys until one is refused, and says how many were not.
int fill_up(Rig& rig, const std::string& prefix) {
  const std::string value(kSize, 'v');
  int count = 0;
  while (count < 100'000 && rig.set(prefix + std::to_string(count), value) == Status::kOk) ++count;
  return count;
}

void read_all(Rig& rig, const std::string& prefix, int times, int database) {
  for (int i = 0; i < 400 * times; ++i) rig.get(prefix + std::to_string(i % 400), database);
  rig.advance_ms(10);
}

TEST(RandomEviction, SheltersNoKey) {
  Rig rig(kAllKeysRandom, kMiB);
  rig.fill("key", 5000, 100);
  const auto held = static_cast<int>(rig.keyspace().size());
  rig.fill("new", 10 * held, 100);
  // A fair choice leaves about one in e^9 of them.
  EXPECT_LT(rig.count_present("key", 5000), 20);
}

// Four groups of 400 keys. Each ranking has a different group to take first.
class Victims : public testing::TestWithParam<config::Policy> {
 protected:
  Victims() : rig_(GetParam(), 4 * kMiB) {
    rig_.fill("lasting", 400, kSize);
    rig_.advance_ms(10);
    rig_.fill("idle", 400, kSize, 3 * kHour, 5);
    rig_.fill("soon", 400, kSize, kHour, 5);
    read_all(rig_, "idle", 3, 5);
    rig_.fill("rare", 400, kSize, 2 * kHour, 5);
    rig_.advance_ms(10);
    read_all(rig_, "soon", 3, 5);
  }

  // What 120 evictions take from: lasting, idle, rare, soon.
  std::array<int, 4> losses() {
    for (int i = 0; i < 120; ++i) EXPECT_TRUE(rig_.evict_one());
    return {400 - rig_.count_present("lasting", 400), 400 - rig_.count_present("idle", 400, 5),
            400 - rig_.count_present("rare", 400, 5), 400 - rig_.count_present("soon", 400, 5)};
  }

  Rig rig_;
};
INSTANTIATE_TEST_SUITE_P(Eviction, Victims,
                         testing::Values(kVolatileTtl, kVolatileRandom, kVolatileLru, kVolatileLfu,
                                         kAllKeysRandom, kAllKeysLru, kAllKeysLfu, kVolatileLrm,
                                         kAllKeysLrm, kAllKeysS3Fifo, kVolatileS3Fifo));

TEST_P(Victims, AreThoseThatThePolicyNames) {
  if (GetParam() == kAllKeysLfu || GetParam() == kAllKeysLrm) read_all(rig_, "lasting", 1, 0);
  const auto [lasting, idle, rare, soon] = losses();
  switch (GetParam()) {
    case kVolatileTtl: EXPECT_GE(soon, 110); break;
    case kVolatileLrm: EXPECT_GE(idle + soon, 110); break;
    case kVolatileLru: EXPECT_GE(idle, 110); break;
    case kAllKeysLrm:
    case kAllKeysS3Fifo:
    case kAllKeysLru: EXPECT_EQ(lasting, 120); break;
    case kVolatileS3Fifo:
    case kVolatileLfu:
    case kAllKeysLfu: EXPECT_GE(rare, 110); break;
    case kAllKeysRandom:
      EXPECT_EQ(lasting, 60) << "databases take turns";
      EXPECT_GE(std::min({idle, rare, soon}), 5);
      break;
    default: EXPECT_GE(std::min({idle, rare, soon}), 20);
  }
  EXPECT_EQ(rig_.keyspace().statistics().evicted, 120);
}

TEST_P(Victims, ComeAfterExpiredKeys) {
  rig_.advance_ms(kHour + 1);
  const uint64_t limit = rig_.keyspace().used_memory();
  rig_.settings.maxmemory = limit;
  rig_.configure();
  rig_.fill("new", 350, kSize);
  EXPECT_EQ(rig_.keyspace().statistics().evicted, 0);
  EXPECT_GE(rig_.keyspace().statistics().expired, 350);
}

TEST_P(Victims, AreSparedByAValueLargerThanMaxmemory) {
  EXPECT_EQ(rig_.set("lasting0", std::string(4 * kMiB, 'x')), Status::kOutOfMemory);
  EXPECT_EQ(rig_.keyspace().size(), 1600);
  EXPECT_EQ(rig_.read("lasting0").value().value.size(), kSize);
}

TEST_P(Victims, MeetALoweredLimitInTheBackground) {
  rig_.settings.maxmemory = kMiB;
  rig_.configure();
  const uint64_t before = rig_.keyspace().used_memory();
  rig_.fill("new", 5, kSize);
  EXPECT_LE(rig_.keyspace().used_memory(), before);
  EXPECT_LT(rig_.keyspace().statistics().evicted, 20) << "a write pays only its own way";
  rig_.finish_background_work();
  EXPECT_LE(rig_.keyspace().used_memory(), kMiB);
  EXPECT_GE(rig_.keyspace().used_memory(), kMiB - 2 * kSize);
  EXPECT_TRUE(rig_.audit());
}

TEST(Eviction, VolatilePoliciesNeverTakeAKeyWithoutATtl) {
  for (const auto policy :
       {kVolatileTtl, kVolatileRandom, kVolatileLru, kVolatileLfu, kVolatileLrm, kVolatileS3Fifo}) {
    Rig rig(policy, kMiB);
    rig.fill("timed", 300, kSize, kHour);
    EXPECT_EQ(rig.set("big", std::string(800'000, 'x')), Status::kOk);
    const int timed = rig.count_present("timed", 300);
    EXPECT_EQ(rig.set("too big", std::string(300'000, 'x')), Status::kOutOfMemory);
    EXPECT_EQ(rig.count_present("timed", 300), timed) << "evicting them all would not have helped";
    const int lasting = fill_up(rig, "lasting");
    EXPECT_EQ(rig.count_present("lasting", lasting), lasting);
    EXPECT_LE(rig.count_present("timed", 300), 1);
    EXPECT_TRUE(rig.read("big"));
  }
}

TEST(Eviction, ARefusedBatchThatRepeatsAKeyEvictsNothing) {
  Rig rig(kAllKeysS3Fifo, kMiB);
  rig.fill("key", 800, kSize);
  std::vector batch(10'000, store::Change{.key = rig.key("key0"), .value = "v"});
  EXPECT_TRUE(rig.keyspace().commit(batch));
  EXPECT_EQ(rig.keyspace().size(), 800);
}

TEST(Eviction, NoevictionRefusesWritesButNotDeletes) {
  Rig rig(kNoEviction, kMiB);
  const int count = fill_up(rig, "key");
  EXPECT_GT(count, 850);
  EXPECT_EQ(rig.count_present("key", count), count);
  EXPECT_EQ(rig.set("key0", std::string(3 * kSize, 'x')), Status::kOutOfMemory);
  EXPECT_EQ(rig.set("key0", std::string(kSize, 'x')), Status::kOk) << "it grows nothing";
  EXPECT_EQ(rig.run({.op = Op::kExpire, .key = rig.key("key1"), .time = 5}).status, Status::kOk);
  EXPECT_EQ(rig.run({.op = Op::kDelete, .key = rig.key("key2")}).status, Status::kOk);
  rig.advance_ms(6);
  rig.fill("new", 2, kSize);
  EXPECT_EQ(rig.keyspace().statistics().evicted, 0);
}

TEST(Eviction, NoevictionKeepsEverythingUnderALoweredLimit) {
  Rig rig(kNoEviction, 4 * kMiB);
  rig.fill("key", 3000, kSize);
  rig.settings.maxmemory = kMiB;
  rig.configure();
  rig.finish_background_work();
  EXPECT_EQ(rig.keyspace().size(), 3000);
  EXPECT_EQ(rig.set("new", "v"), Status::kOutOfMemory);
  EXPECT_EQ(rig.run({.op = Op::kDelete, .key = rig.key("key0")}).status, Status::kOk);
  EXPECT_EQ(rig.set("new", "v"), Status::kOutOfMemory);
  rig.run({.op = Op::kClear});
  EXPECT_EQ(rig.set("new", "v"), Status::kOk);
}

TEST(Eviction, AFullBackingIsAnErrorUntilThereIsRoomAgain) {
  Rig rig;
  rig.memory.room = 3 * kMiB;
  const int count = fill_up(rig, "key");
  EXPECT_GT(count, 2500);
  const std::string value(kSize, 'v');
  const Reply reply = rig.run({.op = Op::kSet, .key = rig.key("new"), .value = value});
  EXPECT_EQ(reply.status, Status::kOutOfMemory);
  EXPECT_NE(reply.data.find("file system is full"), std::string_view::npos) << reply.data;
  EXPECT_EQ(rig.run({.op = Op::kDelete, .key = rig.key("key0")}).status, Status::kOk);
  rig.reopen();
  EXPECT_EQ(rig.count_present("key", count), count - 1);
  rig.memory.room = 4 * kMiB;
  rig.fill("new", 500, kSize);
  EXPECT_TRUE(rig.audit());
}

}  // namespace
}  // namespace larder::unit
