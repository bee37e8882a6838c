// Manages the files in `dir` while the daemon serves. Only the disk thread may use it.
//
// The same thread writes the journal and gives a finished snapshot its name. That ensures that a
// snapshot counts only once the journal is durable past the end of the snapshot's scan.
#pragma once

#include <functional>
#include <optional>

#include "daemon/persist/coverage.hpp"
#include "daemon/persist/environment.hpp"
#include "disk/writer.hpp"

namespace larder::persist {

class Directory {
 public:
  struct Fault {
    Error error;
    // False if the files still hold everything that sync_journal() has reported as durable.
    bool files_are_stale = false;
  };

  // After a fault, frames are dropped until the next begin_journal().
  Directory(const Environment& environment, std::string dir, Files files, uint64_t hash_seed,
            std::function<void(Fault)> on_fault);

  // Tidies up after the last daemon, and records `level` in `coverage`, or kBehind if that fails.
  // It is an error if neither can be recorded, since the last daemon's record would stay in place
  // and become false with the first write.
  Result<> open(Coverage::Level level);
  // Records that the files are whole, and gives their fingerprint.
  Result<uint64_t> close();
  void mark_behind();

  // Notices what other programs have done to the files. It sets aside any file that the daemon did
  // not write, and every journal that follows a missing file.
  Result<> check();
  const Files& files() const { return files_; }
  // The bytes that the snapshot, the journals and the next snapshot can have between them.
  uint64_t room() const;

  // Frames from now on go to a new file. `order` is a frame that says which table serves each
  // database now. The new file begins with that frame if the earlier files may lack a SWAPDB, as
  // they may after a gap.
  void begin_journal(std::string_view order, bool follows_gap);
  // Writes a frame to the journal. It is a fault if that would leave less than `keep_free` bytes
  // free on the disk.
  void append(std::string_view frame, bool has_collections, uint64_t keep_free);
  uint64_t unsynced() const { return journal_ ? journal_->unsynced() : 0; }
  // Syncs the journal. True if every frame since begin_journal() is now durable, in files that
  // a start would load.
  bool sync_journal();

  // Gives the draft the snapshot's name, and returns the new fingerprint of the files. If the
  // snapshot has a journal, its scan must have begun after the last begin_journal(). The files that
  // it replaces are left open in `replaced`, for another thread to close: closing a large removed
  // file frees its blocks, which can take seconds.
  Result<uint64_t> commit_snapshot(disk::Writer& draft, disk::FileHeader header,
                                   std::vector<std::unique_ptr<disk::File>>& replaced);
  static Error journal_failed() { return {"the journal failed while the snapshot was taken"}; }

 private:
  Result<> cut_and_sync(SavedFile& journal);
  Result<> open_journal(std::string_view order, bool follows_gap);
  Result<> write_frame(std::string_view frame, bool has_collections);
  bool leaves_reserve(const disk::Writer& draft) const;
  Result<> remove_superseded();
  Result<> cover(Coverage::Level level);
  Result<> write_coverage();
  // Writes `coverage` again if the last write failed, or if someone has removed or changed it.
  Result<> keep_coverage();
  Result<> check_that_files_would_load();
  Result<bool> is_in_place(SavedFile& file);
  Result<> find_changed_file();
  Result<> set_aside_strangers();
  // Closes the journal if `outcome` is an error. True if the journal is still open.
  bool go_on_unless(const Result<>& outcome);
  void lose_files(const Error& error);

  const Environment& environment_;
  disk::FileSystem& file_system_ = environment_.file_system;
  const std::string dir_;
  const uint64_t hash_seed_;
  const std::function<void(Fault)> on_fault_;

  Files files_;
  std::optional<disk::Writer> journal_;  // the last file of `files_`, while it is open
  // Whether the next journal may overwrite the last one, because that holds nothing worth keeping:
  // it has only the order of the tables, or was begun on top of stale files.
  bool last_journal_is_spare_ = false;
  bool has_lost_files_ = false;  // since the last snapshot
  bool has_failed_ = false;      // since the last journal was begun
  int64_t next_snapshot_ms_ = Coverage::kNoSnapshotUnderWay;
  Coverage::Level level_ = Coverage::kBehind;
  std::optional<disk::FileStatus> coverage_status_;  // unset if `level_` has yet to be recorded
};

}  // namespace larder::persist
