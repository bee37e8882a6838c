#include "daemon/persist/files.hpp"

#include <algorithm>
#include <charconv>

#include "base/log.hpp"
#include "base/text.hpp"

namespace larder::persist {
namespace {

using disk::FileKind;
using disk::journal_path;
using disk::snapshot_path;

std::vector<uint64_t> journals_among(std::span<const std::string> names, const std::string& dir) {
  std::vector<uint64_t> numbers;
  for (const std::string& name : names) {
    if (!name.starts_with(disk::kJournalPrefix)) continue;
    uint64_t number = 0;
    std::from_chars(name.data() + disk::kJournalPrefix.size(), name.data() + name.size(), number);
    if (fmt::format("{}/{}", dir, name) == journal_path(dir, number)) numbers.push_back(number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

Result<Files> find_sequence(disk::FileSystem& file_system, const std::string& dir) {
  Files files;
  const auto has_snapshot = file_system.status(snapshot_path(dir));
  if (!has_snapshot) return has_snapshot.error();
  if (*has_snapshot) {
    auto snapshot = SavedFile::inspect(file_system, snapshot_path(dir), FileKind::kSnapshot);
    if (!snapshot) return snapshot.error();
    files.sequence.push_back(std::move(*snapshot));
  }
  const auto names = file_system.list(dir);
  if (!names) return names.error();
  for (const uint64_t number : journals_among(*names, dir)) {
    const std::string path = journal_path(dir, number);
    if (number < files.next_journal()) {
      files.superseded.push_back(path);
      continue;
    }
    if (number != files.next_journal()) {
      return Error{fmt::format(
          "{} is missing",
          quote(files.empty() ? snapshot_path(dir) : journal_path(dir, files.next_journal())))};
    }
    auto journal = SavedFile::inspect(file_system, path, FileKind::kJournal);
    if (!journal) return journal.error();
    if (journal->header.journal != number) return Error{quote(path) + " was renamed"};
    files.sequence.push_back(std::move(*journal));
  }
  return files;
}

Result<std::string> unused_name(disk::FileSystem& file_system, const std::string& wanted) {
  for (int number = 1;; ++number) {
    std::string path = number == 1 ? wanted : fmt::format("{}-{}", wanted, number);
    const auto taken = file_system.status(path);
    if (!taken) return taken.error();
    if (!*taken) return path;
  }
}

}  // namespace

Result<SavedFile> SavedFile::inspect(disk::FileSystem& file_system, const std::string& path,
                                     FileKind kind) {
  Result<disk::Reader> reader = disk::Reader::open(file_system, path);
  if (!reader) return reader.error();
  if (reader->header().kind != kind) return Error{quote(path) + " is not what its name says"};
  if (Result<> read = reader->read(nullptr); !read) return read.error();
  return SavedFile{path, reader->header(), reader->status(), reader->offset()};
}

Result<> SavedFile::read(disk::FileSystem& file_system, const disk::Reader::Visit& visit,
                         uint64_t* bytes_read) const {
  Result<disk::Reader> reader = disk::Reader::open(file_system, path);
  if (!reader) return reader.error();
  const Error changed{quote(path) + " was changed while it was being loaded"};
  if (reader->header().checksum != header.checksum) return changed;
  Result<> outcome = reader->read([&](std::span<const disk::Record> frame) {
    if (bytes_read != nullptr) *bytes_read = reader->offset();
    return reader->offset() < whole_size ? visit(frame) : changed;
  });
  return outcome && reader->offset() != whole_size ? changed : outcome;
}

Result<Files> Files::inspect(disk::FileSystem& file_system, const std::string& dir) {
  Result<Files> files = find_sequence(file_system, dir);
  return files ? files : with_remedy(files.error(), dir);
}

uint64_t Files::journal_bytes() const {
  uint64_t bytes = 0;
  for (const SavedFile& journal : journals()) bytes += journal.whole_size;
  return bytes;
}

uint64_t Files::next_journal() const {
  if (empty()) return 1;
  return sequence.back().header.journal + (sequence.back().is_snapshot() ? 0 : 1);
}

uint64_t Files::fingerprint() const {
  std::string summary;
  for (const SavedFile& file : sequence) {
    summary += fmt::format("{} {} ", file.header.checksum, file.whole_size);
  }
  return disk::checksum_of(summary);
}

Result<std::vector<std::string>> list_saved_files(disk::FileSystem& file_system,
                                                  const std::string& dir) {
  const auto names = file_system.list(dir);
  if (!names) return names.error();
  std::vector<std::string> paths;
  if (std::ranges::count(*names, "snapshot") != 0) paths.push_back(snapshot_path(dir));
  for (const uint64_t number : journals_among(*names, dir)) {
    paths.push_back(journal_path(dir, number));
  }
  return paths;
}

Result<> set_aside(disk::FileSystem& file_system, const std::string& dir,
                   std::span<const std::string> paths, int64_t unix_ms, std::string_view reason) {
  std::string time = utc_time(unix_ms);
  std::erase(time, ':');  // scp and tar would take the part before a colon for a host
  for (auto path = paths.rbegin(); path != paths.rend(); ++path) {
    const auto kept = unused_name(file_system, fmt::format("{}.kept-{}", *path, time));
    if (!kept) return kept.error();
    if (Result<> renamed = file_system.rename(*path, *kept); !renamed) return renamed;
    log::warning("kept {} as {}, since {}; remove it when you no longer need it", quote(*path),
                 quote(*kept), reason);
    if (Result<> synced = file_system.sync_folder(dir); !synced) return synced;
  }
  return {};
}

Error with_remedy(const Error& fault, const std::string& dir) {
  return {fmt::format(
      "{}. It has been left as it is. Restore it from a backup with larder-cli restore, or move "
      "the snapshot and the journals out of {} to start without them",
      fault.message, quote(dir))};
}

}  // namespace larder::persist
