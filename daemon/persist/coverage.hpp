// Whether the snapshot and the journals hold every write, as the file `coverage` records it.
#pragma once

#include <array>
#include <string>

#include "config/settings.hpp"
#include "daemon/persist/files.hpp"

namespace larder::persist {

// The file's bytes. Fields and levels are only ever added, and an unknown level means kBehind.
struct Coverage {
  enum Level : uint32_t {
    kBehind = 0,
    kWhole = 1,
    kJournalled = 2,     // writes go to a journal, whose last moment a crash may have lost
    kWholeIfMarked = 3,  // whole for as long as the SavedMark is there
  };
  // What the last daemon's record says of the files as they are now.
  struct Verdict {
    Level level = kBehind;  // never kWholeIfMarked
    bool stopped_cleanly = false;
    bool files_were_replaced = false;  // they are not the files that were recorded as whole
    // The daemon ended just after giving this snapshot its name, so the journals that the snapshot
    // replaces may still be there.
    bool was_committing = false;
    uint64_t hash_seed = 0;
  };
  static constexpr int64_t kNoSnapshotUnderWay = -1;

  static Result<Verdict> read(disk::FileSystem& file_system, const config::Settings& settings,
                              const Files& files);
  static Coverage of(const Files& files, Level level, uint64_t hash_seed);
  static std::string path_in(const std::string& dir) { return dir + "/coverage"; }

  // Writes the file and makes it durable. Returns the file's status.
  Result<disk::FileStatus> write(disk::FileSystem& file_system, const std::string& dir) const;

  Level level = kBehind;
  uint32_t stopped_cleanly = 0;
  uint64_t files = 0;  // for kJournalled, the last journal's number; else Files::fingerprint()
  // Only the first release sets this. That release recorded kWhole while it was still serving, and
  // such a record is valid only until the next boot. It leaves the fields below as it finds them.
  std::array<char, 40> boot_id{};
  // Loading reuses this seed, so that the keys fall into the same buckets as before, and need no
  // more memory than they had.
  uint64_t hash_seed = 0;
  // Files::snapshot_ms() of the present snapshot, and of the one that is about to replace it.
  int64_t snapshot_ms = 0;
  int64_t next_snapshot_ms = kNoSnapshotUnderWay;
};
static_assert(sizeof(Coverage) == 80);

// Says that no write has been acknowledged since the last snapshot.
//
// The mark must be removed before the next write is acknowledged, and the loop cannot wait for the
// disk. So it is a file on the tmpfs, beside the segment. It outlives a kill but not a power cut,
// after which the snapshot counts as stale.
class SavedMark {
 public:
  SavedMark(disk::FileSystem& file_system, const config::Settings& settings)
      : file_system_(file_system), path_(settings.segment + ".saved") {}

  // Anyone can plant a file in /dev/shm, but only the daemon knows the files' fingerprint.
  bool is_set_for(uint64_t fingerprint) const;
  void set(uint64_t fingerprint);
  void clear();

 private:
  disk::FileSystem& file_system_;
  std::string path_;
};

}  // namespace larder::persist
