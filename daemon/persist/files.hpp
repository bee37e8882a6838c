// The snapshot and the journals in `dir`.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "disk/names.hpp"
#include "disk/reader.hpp"

namespace larder::persist {

struct SavedFile {
  // Checks every checksum.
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
  // When it was begun, which tells it from any other. 0 if there is none.
  int64_t snapshot_ms() const { return snapshot() != nullptr ? snapshot()->header.created_ms : 0; }
  uint64_t snapshot_bytes() const { return snapshot() != nullptr ? snapshot()->whole_size : 0; }
  std::span<const SavedFile> journals() const {
    return std::span(sequence).subspan(snapshot() != nullptr ? 1 : 0);
  }
  // Whether the snapshot was begun with this journal, and so has all that was lost before it.
  bool began_with_snapshot(const SavedFile& journal) const {
    return snapshot() != nullptr && snapshot()->header.has_journal != 0 &&
           snapshot()->header.journal == journal.header.journal;
  }
  uint64_t journal_bytes() const;
  uint64_t next_journal() const;
  // As when a snapshot alone has been copied back from a backup.
  bool lacks_journal() const { return sequence.size() == 1 && sequence[0].header.has_journal != 0; }
  // It differs if any of them is replaced, removed or cut.
  uint64_t fingerprint() const;

  // In the order of loading: the snapshot, if there is one, and then each journal after it.
  std::vector<SavedFile> sequence;
  // Journals from before the snapshot, such as a kill keeps from being removed.
  std::vector<std::string> superseded{};
};

// The paths in `dir` that have the name of a snapshot or a journal, in the order of loading.
Result<std::vector<std::string>> list_saved_files(disk::FileSystem& file_system,
                                                  const std::string& dir);

// Gives each file a name that Larder never loads, overwrites or removes, and logs it with `reason`.
// It begins with the last, so that a kill leaves files that still load.
Result<> set_aside(disk::FileSystem& file_system, const std::string& dir,
                   std::span<const std::string> paths, int64_t unix_ms, std::string_view reason);

// `fault`, with what to do about it.
Error with_remedy(const Error& fault, const std::string& dir);

}  // namespace larder::persist
