// A writer that takes all that the budget allows must still leave room for every snapshot.
#include "daemon/persist/journal_budget.hpp"

#include "tests/unit/rig.hpp"

namespace larder::unit {
namespace {

// The cache does not compress, though the snapshot that it starts with is empty.
class GreedyWriter {
 public:
  GreedyWriter(Rig& rig, uint64_t disk_size)
      : cache_(rig.keyspace().used_memory()), budget_(limits_, rig.keyspace()) {
    budget_.set_room(disk_size);
  }

  void write_until_a_snapshot_is_due() {
    while (!budget_.wants_compaction()) write();
  }

  // Gives the most that the disk held.
  uint64_t write_during_a_snapshot() {
    budget_.begin_file();
    budget_.begin_compaction();
    budget_.set_share_scanned(1);
    while (!budget_.has_outrun_compaction()) write();
    const uint64_t peak = std::exchange(snapshot_, cache_) + budget_.bytes() + cache_;
    budget_.end_compaction(snapshot_);
    return peak;
  }

  uint64_t written() const { return written_; }

 private:
  void write() {
    budget_.add(limits_.frame);
    written_ += limits_.frame;
  }

  const persist::Limits limits_;
  const uint64_t cache_;
  persist::JournalBudget budget_;
  uint64_t snapshot_ = 0;
  uint64_t written_ = 0;
};

TEST(JournalBudget, LeavesRoomForTheNextSnapshot) {
  Rig rig;
  rig.fill("k", 1000, 50'000);
  const uint64_t cache = rig.keyspace().used_memory();
  for (uint64_t disk = 2 * cache + cache / 8 + 4 * kMiB; disk < 5 * cache; disk += kMiB) {
    // Each bit says whether one snapshot is asked for before it is due.
    for (unsigned early = 0; early < 16; ++early) {
      GreedyWriter writer(rig, disk);
      for (unsigned turn = 0; turn < 4; ++turn) {
        if ((early >> turn & 1) == 0) writer.write_until_a_snapshot_is_due();
        ASSERT_LE(writer.write_during_a_snapshot(), disk) << "early " << early << ", turn " << turn;
      }
    }
  }
}

TEST(JournalBudget, TakesASnapshotForEachCacheFullOfWritesIfThereIsRoom) {
  Rig rig;
  rig.fill("k", 1000, 50'000);
  const uint64_t cache = rig.keyspace().used_memory();
  GreedyWriter writer(rig, 100 * cache);
  constexpr uint64_t kSnapshots = 10;
  for (uint64_t turn = 0; turn < kSnapshots; ++turn) {
    writer.write_until_a_snapshot_is_due();
    EXPECT_LE(writer.write_during_a_snapshot(), 2 * cache + cache / 2 * 3);
  }
  EXPECT_GE(writer.written(), kSnapshots * cache);
}

}  // namespace
}  // namespace larder::unit
