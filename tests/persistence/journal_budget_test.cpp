// A writer that takes all that the budget allows must still leave room for every snapshot.
#include "daemon/persist/journal_budget.hpp"

#include "tests/store/rig.hpp"

namespace larder::unit {
namespace {

// The cache does not compress, though the snapshot that it starts with is empty.
class GreedyWriter {
 public:
  // `overshoot` is what clients still add once they are to be slowed.
  GreedyWriter(Rig& rig, uint64_t disk_size, uint64_t overshoot = 0)
      : cache_(rig.keyspace().used_memory()),
        overshoot_(overshoot),
        budget_(limits_, rig.keyspace()) {
    budget_.set_room(disk_size);
  }

  void write_until_a_snapshot_is_due() {
    write_until([&] { return budget_.wants_compaction(); });
  }

  void write_while_snapshots_fail(uint64_t bytes) {
    budget_.begin_file();
    write_until([&, end = written_ + bytes] { return written_ >= end || budget_.is_spent(); });
  }

  // Gives the most that the disk held.
  uint64_t write_during_a_snapshot(bool is_retry = false) {
    if (!is_retry || !budget_.can_keep_last_file()) budget_.begin_file();
    budget_.begin_compaction();
    budget_.set_share_scanned(1);
    write_until([&] { return budget_.has_outrun_compaction(); });
    const uint64_t peak = std::exchange(snapshot_, cache_) + budget_.bytes() + cache_;
    budget_.end_compaction(snapshot_);
    return peak;
  }

  uint64_t written() const { return written_; }

 private:
  void write_until(const std::function<bool()>& is_slowed) {
    if (is_slowed()) return;
    while (!is_slowed()) write(limits_.frame);
    write(overshoot_);
  }

  void write(uint64_t bytes) {
    budget_.add(bytes);
    written_ += bytes;
  }

  const persist::Limits limits_;
  const uint64_t cache_;
  const uint64_t overshoot_;
  persist::JournalBudget budget_;
  uint64_t snapshot_ = 0;
  uint64_t written_ = 0;
};

// As docs/operations.md gives it.
uint64_t least_disk(uint64_t cache) { return 2 * cache + cache / 8 + 4 * kMiB; }

TEST(JournalBudget, LeavesRoomForTheNextSnapshot) {
  Rig rig;
  rig.fill("k", 1000, 50'000);
  const uint64_t cache = rig.keyspace().used_memory();
  for (const uint64_t overshoot : {0 * kMiB, 4 * kMiB, 20 * kMiB}) {
    const uint64_t least = least_disk(cache) + 4 * overshoot;
    for (uint64_t disk = least; disk < least + 3 * cache; disk += kMiB) {
      // Each bit says whether one snapshot is asked for before it is due.
      for (unsigned early = 0; early < 16; ++early) {
        GreedyWriter writer(rig, disk, overshoot);
        for (unsigned turn = 0; turn < 4; ++turn) {
          if ((early >> turn & 1) == 0) writer.write_until_a_snapshot_is_due();
          ASSERT_LE(writer.write_during_a_snapshot(), disk)
              << "overshoot " << overshoot << ", early " << early << ", turn " << turn;
        }
      }
    }
  }
}

TEST(JournalBudget, LeavesRoomOnceSnapshotsNoLongerFail) {
  Rig rig;
  rig.fill("k", 1000, 50'000);
  const uint64_t cache = rig.keyspace().used_memory();
  for (uint64_t disk = least_disk(cache); disk < 5 * cache; disk += kMiB) {
    for (uint64_t meanwhile = 0; meanwhile < disk; meanwhile += kMiB) {
      GreedyWriter writer(rig, disk);
      writer.write_while_snapshots_fail(meanwhile);
      ASSERT_LE(writer.write_during_a_snapshot(/*is_retry=*/true), disk) << meanwhile;
      ASSERT_LE(writer.write_during_a_snapshot(), disk) << meanwhile;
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
