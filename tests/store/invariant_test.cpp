// The store stops, in a release build too, before a bug of its own can corrupt a key.
#include "tests/store/rig.hpp"

namespace larder::unit {
namespace {

TEST(StoreInvariantDeathTest, RemovingAKeyTwiceStopsTheDaemon) {
  Rig rig;
  rig.fill("k", 2, 10);
  const store::Slot slot = rig.keyspace().find(rig.key("k0"));
  rig.keyspace().remove(0, slot, store::Cause::kDelete);
  EXPECT_DEATH(rig.keyspace().remove(0, slot, store::Cause::kDelete), "larderd has a bug");
}

TEST(StoreInvariantDeathTest, WritingToFreedMemoryStopsTheDaemon) {
  Rig rig;
  rig.fill("k", 3, 10);
  const store::Slot slot = rig.keyspace().find(rig.key("k0"));
  auto* const freed = shm::at<shm::Ref>(rig.memory.segment(), slot.item());
  rig.keyspace().remove(0, slot, store::Cause::kDelete);
  *freed = 1;
  EXPECT_DEATH(rig.fill("n", 2, 10), "larderd has a bug");
}

}  // namespace
}  // namespace larder::unit
