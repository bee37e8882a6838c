#include "daemon/store/room_plan.hpp"

#include <gtest/gtest.h>

#include "shm/segment.hpp"

namespace larder::unit {
namespace {

using store::MemoryState;
using store::Need;
using store::RoomPlan;
using enum RoomPlan::Remedy;

constexpr auto kPage = static_cast<int64_t>(shm::kPageSize);

// A full cache of 100 pages, half of which the policy may take, in a segment that cannot grow.
class Plan : public testing::Test {
 protected:
  RoomPlan make(Need need) const { return RoomPlan::make(need, memory); }

  MemoryState memory{.maxmemory = 100 * kPage,
                     .ceiling = 100 * kPage,
                     .used = 100 * kPage,
                     .heap_used = 100 * kPage,
                     .evictable = 50 * kPage,
                     .free_pages = 5,
                     .fillable_pages = 110,
                     .at_size_limit = true};
};

TEST_F(Plan, AWriteThatDoesNotGrowNeedsOnlyPages) {
  const RoomPlan plan = make({.growth = 0, .pages = 10});
  EXPECT_FALSE(plan.is_short(memory.used, memory.heap_used));
  EXPECT_EQ(plan.remedy, kCompact);
}

TEST_F(Plan, EvictsOnlyIfThatIsSureToBeEnough) {
  const RoomPlan plan = make({.growth = 50 * kPage, .pages = 1});
  EXPECT_EQ(plan.remedy, kEvict);
  EXPECT_EQ(plan.most_used, 50 * kPage);
  EXPECT_EQ(make({.growth = 50 * kPage + 1}).remedy, kRefuseOverMaxmemory);
}

TEST_F(Plan, CountsAnOldValueOnceThoughItIsBothReplacedAndEvictable) {
  EXPECT_EQ(make({.growth = 50 * kPage, .evictable_credit = 1}).remedy, kRefuseOverMaxmemory);
}

TEST_F(Plan, EvictsForPagesWhileTheOldValueStillStands) {
  const RoomPlan plan = make({.growth = 0, .pages = 60});
  EXPECT_EQ(plan.remedy, kEvict);
  EXPECT_EQ(plan.most_heap_used, 50 * kPage);
  EXPECT_EQ(make({.growth = 0, .pages = 61}).remedy, kRefuseOverMaxmemory);
}

TEST_F(Plan, DoesNotCountOnKeysThatItMayNotEvict) {
  EXPECT_EQ(make({.growth = 50 * kPage, .pinned = 1}).remedy, kRefuseOverMaxmemory);
  EXPECT_EQ(make({.growth = -kPage, .may_evict = false, .pages = 11}).remedy, kRefuseOverMaxmemory);
}

TEST_F(Plan, BlamesTheTmpfsIfTheSegmentMayGrow) {
  memory.at_size_limit = false;
  EXPECT_EQ(make({.growth = 0, .pages = 61}).remedy, kRefuseSegmentFull);
  memory.evicts_for_full_tmpfs = false;
  EXPECT_EQ(make({.growth = 0, .pages = 60}).remedy, kCompact);
  EXPECT_EQ(make({.growth = 1, .pages = 60}).remedy, kEvict);
}

TEST_F(Plan, AfterTheLimitIsLoweredAWritePaysOnlyItsOwnWay) {
  memory.maxmemory = 60 * kPage;
  EXPECT_EQ(make({.growth = kPage}).most_used, 99 * kPage);
  EXPECT_EQ(make({.growth = 11 * kPage}).remedy, kRefuseOverMaxmemory);
  memory.evictable = 0;
  EXPECT_EQ(make({.growth = -1}).remedy, kCompact);
}

}  // namespace
}  // namespace larder::unit
