// How much of the disk the journals may take. A snapshot that replaces them is a compaction.
//
// The old snapshot and the journals stay until the new snapshot is whole. Journals that have left
// no room for it can therefore never be replaced, so writers are slowed before that happens.
#pragma once

#include <algorithm>
#include <optional>

#include "daemon/persist/environment.hpp"
#include "daemon/persist/files.hpp"
#include "daemon/store/keyspace.hpp"

namespace larder::persist {

class JournalBudget {
 public:
  JournalBudget(const Limits& limits, const store::Keyspace& keyspace)
      : limits_(limits), keyspace_(keyspace) {}

  void start(const Files& files);
  // See Directory::room().
  void set_room(uint64_t bytes) { room_ = bytes; }
  void add(uint64_t bytes) { bytes_ += bytes; }
  // The next snapshot replaces all that has been added so far.
  void begin_file() { bytes_before_last_file_ = bytes_; }

  void begin_compaction() { compaction_ = {.bytes_at_start = bytes_}; }
  void set_share_scanned(double share) { compaction_.value().share_scanned = share; }
  // `snapshot_bytes` is unset if it has failed.
  void end_compaction(std::optional<uint64_t> snapshot_bytes);

  // The journals' bytes, on disk or on their way there. Frames that a fault has dropped are counted
  // until the next snapshot.
  uint64_t bytes() const { return bytes_; }
  bool is_compacting() const { return compaction_.has_value(); }
  bool wants_compaction() const { return bytes_ > limit() / 3 * 2; }
  bool has_outrun_compaction() const;
  // Whether the journals have taken all that the disk can spare, as they may while snapshots fail.
  bool is_spent() const { return bytes_ > disk_limit_beside(snapshot_bytes_); }
  // Whether the disk has room for the last journal beside the next snapshot, so that the snapshot
  // can go on with that journal instead of beginning a new one.
  bool can_keep_last_file() const;

 private:
  struct Compaction {
    uint64_t bytes_at_start = 0;
    double share_scanned = 0;
  };

  uint64_t limit() const { return limit_beside(snapshot_bytes_); }
  uint64_t limit_beside(uint64_t snapshot_bytes) const;
  uint64_t disk_limit_beside(uint64_t snapshot_bytes) const;
  // The new snapshot may be far larger than the old one.
  uint64_t next_snapshot_bytes() const {
    return std::max(snapshot_bytes_, keyspace_.used_memory());
  }

  const Limits& limits_;
  const store::Keyspace& keyspace_;
  uint64_t room_ = INT64_MAX;
  uint64_t snapshot_bytes_ = 0;
  uint64_t bytes_ = 0;
  uint64_t bytes_before_last_file_ = 0;
  std::optional<Compaction> compaction_;
};

}  // namespace larder::persist
