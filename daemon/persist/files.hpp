// The snapshot and the journals in `dir`.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "disk/names.hpp"
#include "disk/reader.hpp"

namespace larder::persist {

struct SavedFile {
  // Reads the whole file, and checks every checksum.
  static Result<SavedFile> inspect(disk::FileSystem& file_system, const std::string& path,
                                   disk::FileKind kind);
  // Calls `visit` for each frame. It fails if the file has changed since it was inspected.
  Result<> read(disk::FileSystem& file_system, const disk::Reader::Visit& visit,
                uint64_t* bytes_read = nullptr) const;

  bool is_snapshot() const { return header.kind == disk::FileKind::kSnapshot; }

  std::string path;
  disk::FileHeader header;
  disk::FileStatus status;
  uint64_t whole_size = 0;  // anything after this is a torn tail
};

struct Files {
  // Changes nothing. It fails if a file is damaged, or is missing from the sequence.
  static Result<Files> inspect(disk::FileSystem& file_system, const std::string& dir);

  bool empty() const { return sequence.empty(); }
  // Null if there is none.
  const SavedFile* snapshot() const {
    return !empty() && sequence.front().is_snapshot() ? &sequence.front() : nullptr;
  }
  // When the snapshot was begun, which also serves to identify it. 0 if there is no snapshot.
  int64_t snapshot_ms() const { return snapshot() != nullptr ? snapshot()->header.created_ms : 0; }
  uint64_t snapshot_bytes() const { return snapshot() != nullptr ? snapshot()->whole_size : 0; }
  std::span<const SavedFile> journals() const {
    return std::span(sequence).subspan(snapshot() != nullptr ? 1 : 0);
  }
  // Whether this journal was begun together with the snapshot. If so, the snapshot holds any
  // changes that a gap before the journal has lost.
  bool began_with_snapshot(const SavedFile& journal) const {
    return snapshot() != nullptr && snapshot()->header.has_journal != 0 &&
           snapshot()->header.journal == journal.header.journal;
  }
  uint64_t journal_bytes() const;
  uint64_t next_journal() const;
  // Whether the snapshot needs a journal and there is none, as when only the snapshot has been
  // copied back from a backup.
  bool lacks_journal() const { return sequence.size() == 1 && sequence[0].header.has_journal != 0; }
  // A checksum that changes if any of the files is replaced, removed or cut short.
  uint64_t fingerprint() const;

  // In the order of loading: the snapshot, if there is one, and then each journal after it.
  std::vector<SavedFile> sequence;
  // Journals from before the snapshot that are still there, say because of a kill.
  std::vector<std::string> superseded{};
};

// The paths in `dir` that have the name of a snapshot or a journal, in the order of loading.
Result<std::vector<std::string>> list_saved_files(disk::FileSystem& file_system,
                                                  const std::string& dir);

// Renames each file to a name that Larder never loads, overwrites or removes, and logs that with
// `reason`. It works from the last file back, so that a kill leaves a sequence that still loads.
Result<> set_aside(disk::FileSystem& file_system, const std::string& dir,
                   std::span<const std::string> paths, int64_t unix_ms, std::string_view reason);

// Adds to `fault` the advice on what to do about a file that cannot be loaded.
Error with_remedy(const Error& fault, const std::string& dir);

}  // namespace larder::persist
