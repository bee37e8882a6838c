// Taking over a table that is large enough for several threads to share.
#include "tests/store/rig.hpp"

namespace larder::unit {
namespace {

using shm::Bucket;
using store::Slot;

constexpr int kKeys = 160'000;

class LargeTable : public testing::Test {
 protected:
  void SetUp() override {
    rig_.fill("lasting", kKeys / 2, 4);
    rig_.fill("passing", kKeys / 2, 4, 1000);
    ASSERT_GT(rig_.keyspace().dict(0).bucket_count(), 3 << 13);
  }

  Slot slot_of(int number) {
    return rig_.keyspace().find(rig_.key("lasting" + std::to_string(number)));
  }

  // As a move that is cut short leaves it. False if the bucket has no room.
  bool add_second_reference(Slot first, uint32_t home) {
    Bucket& bucket = rig_.keyspace().dict(0).bucket(home);
    const uint32_t vacant = shm::slots_tagged(bucket, 0);
    if (vacant == 0) return false;
    bucket.items[std::countr_zero(vacant)] = first.item();
    bucket.tags[std::countr_zero(vacant)] = first.bucket->tags[first.index].load();
    return true;
  }

  Rig rig_;
};

TEST_F(LargeTable, IsRecoveredWholeWithoutItsSecondReferences) {
  const store::Dict& before = rig_.keyspace().dict(0);
  const uint64_t used = rig_.keyspace().used_memory();
  const int64_t mean_deadline = before.expires().mean_deadline();
  int added = 0;
  for (int number = 0; number < 2000; ++number) {
    // In its own bucket, and in one that falls to another thread.
    const Slot slot = slot_of(number);
    const uint32_t distance = number % 2 * before.bucket_count() / 2;
    added += add_second_reference(slot, (slot.home + distance) % before.bucket_count()) ? 1 : 0;
  }
  ASSERT_GT(added, 1000);

  rig_.reopen();
  EXPECT_TRUE(rig_.audit());
  EXPECT_EQ(rig_.keyspace().size(), kKeys);
  EXPECT_EQ(rig_.keyspace().used_memory(), used);
  EXPECT_EQ(rig_.keyspace().dict(0).expires().size(), kKeys / 2);
  EXPECT_EQ(rig_.keyspace().dict(0).expires().mean_deadline(), mean_deadline);
  EXPECT_EQ(rig_.count_present("lasting", kKeys / 2), kKeys / 2);
}

TEST_F(LargeTable, IsRefusedWhicheverThreadMeetsTheDamage) {
  const auto opens = [&] {
    return static_cast<bool>(store::Keyspace::open(rig_.memory.segment(), rig_.memory));
  };
  for (int number = 0; number < 12; ++number) {
    const Slot slot = slot_of(number);
    const shm::Ref item = slot.bucket->items[slot.index].exchange(UINT32_MAX);
    EXPECT_FALSE(opens()) << "bucket " << slot.home;
    slot.bucket->items[slot.index] = item;
  }
  EXPECT_TRUE(opens());

  // The only reference, in a bucket where no reader would look.
  const Slot slot = slot_of(0);
  for (uint32_t home = slot.home ^ 1; !add_second_reference(slot, home);) home += 2;
  slot.bucket->tags[slot.index] = 0;
  slot.bucket->items[slot.index] = 0;
  EXPECT_FALSE(opens());
}

}  // namespace
}  // namespace larder::unit
