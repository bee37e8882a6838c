#include "daemon/persist/directory.hpp"

#include <algorithm>
#include <tuple>

#include "base/log.hpp"
#include "base/text.hpp"

namespace larder::persist {
namespace {

// Stands for a file's modification time when reading its status failed after a write.
constexpr int64_t kUnmeasured = -1;

// Whether the journal's only record is the order of the tables, which is how a journal
// begins after a gap.
bool has_only_order(disk::FileSystem& file_system, const SavedFile& journal) {
  if (journal.whole_size !=
      sizeof(disk::FileHeader) + sizeof(disk::FrameHeader) + sizeof(disk::RecordHeader)) {
    return false;
  }
  bool is_order = false;
  const Result<> read = journal.read(file_system, [&](std::span<const disk::Record> frame) {
    is_order = std::ranges::count(frame, disk::Record::kOrder, &disk::Record::kind) != 0;
    return Result<>();
  });
  return read && is_order;
}

}  // namespace

Directory::Directory(const Environment& environment, std::string dir, Files files,
                     uint64_t hash_seed, std::function<void(Fault)> on_fault)
    : environment_(environment),
      dir_(std::move(dir)),
      hash_seed_(hash_seed),
      on_fault_(std::move(on_fault)),
      files_(std::move(files)) {}

// ---- Starting and stopping ----

Result<> Directory::open(Coverage::Level level) {
  // A killed daemon may have left its last renames and frames unsynced. Sync them first, or a power
  // cut could lose them and yet keep what this daemon writes after them.
  Result<> step = file_system_.sync_folder(dir_);
  for (SavedFile& file : files_.sequence) {
    if (step && !file.is_snapshot()) step = cut_and_sync(file);
  }
  last_journal_is_spare_ =
      !files_.journals().empty() && has_only_order(file_system_, files_.sequence.back());
  std::ignore = file_system_.remove(disk::draft_of(disk::snapshot_path(dir_)));
  // Remove any unfinished draft of a journal. It has the last journal's number or the next one.
  for (const uint64_t number : {files_.next_journal() - 1, files_.next_journal()}) {
    std::ignore = file_system_.remove(disk::draft_of(disk::journal_path(dir_, number)));
  }
  std::ignore = remove_superseded();
  if (step) step = cover(level);
  if (!step) lose_files(step.error());
  return coverage_status_ ? Result<>() : write_coverage();
}

Result<> Directory::cut_and_sync(SavedFile& journal) {
  const uint64_t torn = journal.status.size - journal.whole_size;
  const auto file = file_system_.open(journal.path, torn != 0 ? disk::FileSystem::Access::kUpdate
                                                              : disk::FileSystem::Access::kRead);
  if (!file) return file.error();
  if (torn != 0) {
    log::warning("cutting a torn tail of {} bytes off {}", torn, quote(journal.path));
    if (Result<> cut = (*file)->truncate(journal.whole_size); !cut) return cut;
    journal.status.size = journal.whole_size;
  }
  return (*file)->sync();
}

Result<uint64_t> Directory::close() {
  Result<> step = check();
  if (step && has_lost_files_) step = Error{"the files in dir were changed at the last moment"};
  if (step) step = cover(Coverage::kWhole);
  return step ? Result(files_.fingerprint()) : step.error();
}

// ---- Coverage ----

// If this fails, check() tries again.
void Directory::mark_behind() { std::ignore = cover(Coverage::kBehind); }

Result<> Directory::cover(Coverage::Level level) {
  if (level == Coverage::kBehind && level_ == level && coverage_status_) return {};
  level_ = level;
  return write_coverage();
}

Result<> Directory::write_coverage() {
  coverage_status_.reset();
  Coverage coverage = Coverage::of(files_, level_, hash_seed_);
  coverage.next_snapshot_ms = next_snapshot_ms_;
  const auto status = coverage.write(file_system_, dir_);
  if (!status) return status.error();
  coverage_status_ = *status;
  return {};
}

Result<> Directory::keep_coverage() {
  const auto found = file_system_.status(Coverage::path_in(dir_));
  return found && *found && *found == coverage_status_ ? Result<>() : write_coverage();
}

// ---- What other programs do ----

Result<> Directory::check() {
  Result<> step = environment_.hold_dir();
  if (step) step = find_changed_file();
  if (step) step = keep_coverage();
  if (step) step = remove_superseded();
  return step ? set_aside_strangers() : step;
}

// The part of check() that is quick enough for every sync.
Result<> Directory::check_that_files_would_load() {
  Result<> step = find_changed_file();
  // If that found a change, it has closed the journal, and another daemon may own `dir` by now.
  if (!step || !journal_) return step;
  step = keep_coverage();
  if (!step || files_.snapshot() != nullptr) return step;
  const auto stranger = file_system_.status(disk::snapshot_path(dir_));
  if (!stranger) return stranger.error();
  return *stranger ? set_aside_strangers() : Result<>();
}

Result<bool> Directory::is_in_place(SavedFile& file) {
  const auto status = file_system_.status(file.path);
  if (!status) return status.error();
  if (*status == file.status) return true;
  const bool is_open = journal_ && &file == &files_.sequence.back();
  const bool has_its_size =
      *status && (file.status.modified_ns == kUnmeasured ? (*status)->size >= file.whole_size
                                                         : (*status)->size == file.status.size);
  if (!has_its_size || (is_open && (*status)->inode != file.status.inode)) return false;
  // The status differs, but the file may only have been touched, or replaced by a copy of
  // itself. Its header tells.
  const auto opened = file_system_.open(file.path, disk::FileSystem::Access::kRead);
  if (!opened) return opened.error();
  std::string header(sizeof file.header, '\0');
  if (Result<> read = (*opened)->read_at(0, header); !read) return read.error();
  if (header != disk::bytes_of(file.header)) return false;
  file.status = **status;
  return true;
}

Result<> Directory::find_changed_file() {
  for (auto file = files_.sequence.begin(); file != files_.sequence.end(); ++file) {
    const Result<bool> in_place = is_in_place(*file);
    if (!in_place) return in_place.error();
    if (*in_place) continue;
    const Error error{fmt::format(
        "{} was removed or changed by another program, so a new snapshot must take its place",
        quote(file->path))};
    files_.sequence.erase(file, files_.sequence.end());
    last_journal_is_spare_ = false;
    lose_files(error);
    break;
  }
  return {};
}

Result<> Directory::set_aside_strangers() {
  auto paths = list_saved_files(file_system_, dir_);
  if (!paths) return paths.error();
  std::erase_if(*paths, [&](const std::string& path) {
    return std::ranges::count(files_.sequence, path, &SavedFile::path) != 0;
  });
  return set_aside(file_system_, dir_, *paths, environment_.clock.unix_ms(),
                   "it is not part of what this daemon has saved");
}

void Directory::lose_files(const Error& error) {
  journal_.reset();
  has_lost_files_ = has_failed_ = true;
  // Write `coverage` only if `dir` is still ours: another daemon may have taken it over.
  level_ = Coverage::kBehind;
  coverage_status_.reset();
  if (environment_.hold_dir()) mark_behind();
  on_fault_({error, /*files_are_stale=*/true});
}

uint64_t Directory::room() const {
  // The scan thread may be growing the draft. Measure it before the free space, so that its growth
  // is not counted both as draft and as free.
  const auto draft = file_system_.status(disk::draft_of(disk::snapshot_path(dir_)));
  const Result<uint64_t> free_bytes = file_system_.free_bytes(dir_);
  return (free_bytes ? *free_bytes : 0) + files_.snapshot_bytes() + files_.journal_bytes() +
         (draft ? draft->value_or(disk::FileStatus()).size : 0);
}

// ---- The journal ----

bool Directory::go_on_unless(const Result<>& outcome) {
  if (!outcome) {
    journal_.reset();
    has_failed_ = true;
    on_fault_({outcome.error()});
  }
  return journal_.has_value();
}

void Directory::begin_journal(std::string_view order, bool follows_gap) {
  if (journal_) sync_journal();
  Result<> step = check();
  // The loop asked for this journal before it heard of a fault. Stay closed: its next frames would
  // depend on the frames that the fault has dropped.
  if (has_failed_ && !follows_gap) return;
  // If the open journal has no writes in it, keep using it, which needs no room on a full disk.
  const bool is_unused = journal_ && (journal_->size() == sizeof(disk::FileHeader) ||
                                      (last_journal_is_spare_ && level_ != Coverage::kBehind));
  if (step && (!is_unused || follows_gap)) step = open_journal(order, follows_gap);
  go_on_unless(step);
}

Result<> Directory::open_journal(std::string_view order, bool follows_gap) {
  journal_.reset();
  // Trying or starting again and again on a full disk must not pile up files.
  const bool has_last = !files_.journals().empty();
  const bool last_has_frames =
      has_last && files_.sequence.back().whole_size != sizeof(disk::FileHeader);
  // After a gap, never reuse the number of the journal that began with the snapshot: the loader
  // assumes that no gap comes before that journal.
  const bool replaces_last = has_last && (last_journal_is_spare_ || !last_has_frames) &&
                             !(follows_gap && files_.began_with_snapshot(files_.sequence.back()));
  // A SWAPDB may have been lost in the gap, or be recorded only in the file that is replaced.
  const bool needs_order = follows_gap || (replaces_last && last_has_frames);
  if (has_last && !replaces_last) {
    // The fault that closed the last journal may have left its tail unsynced.
    if (Result<> synced = cut_and_sync(files_.sequence.back()); !synced) return synced;
  }
  const uint64_t number = files_.next_journal() - (replaces_last ? 1 : 0);
  const std::string path = disk::journal_path(dir_, number);
  auto writer = disk::Writer::create(file_system_, disk::draft_of(path), disk::FileKind::kJournal);
  if (!writer) return writer.error();
  disk::FileHeader header{.created_ms = environment_.clock.unix_ms(), .journal = number};
  const Result<> begun = needs_order ? writer->write_frame(order) : Result<>();
  const Result<disk::FileStatus> status = begun ? writer->finish(header, path) : begun.error();
  if (!status) {
    std::ignore = file_system_.remove(disk::draft_of(path));
    return status.error();
  }
  if (replaces_last) files_.sequence.pop_back();
  files_.sequence.push_back({path, header, *status, writer->size()});
  last_journal_is_spare_ = true;
  if (Result<> synced = file_system_.sync_folder(dir_); !synced) return synced;
  journal_ = std::move(*writer);
  has_failed_ = false;
  // `coverage` names the last journal, so that a start can tell if that journal is missing.
  return level_ == Coverage::kJournalled ? write_coverage() : Result<>();
}

Result<> Directory::write_frame(std::string_view frame, bool has_collections) {
  disk::FileHeader& header = files_.sequence.back().header;
  if (has_collections && header.version < disk::kVersionWithCollections) {
    Result<> raised = journal_.value().raise_version(header, disk::kVersionWithCollections);
    if (!raised) return raised;
  }
  return journal_.value().write_frame(frame);
}

void Directory::append(std::string_view frame, bool has_collections, uint64_t keep_free) {
  // A frame must not be written into a file that someone has copied over the journal.
  if (!journal_ || !go_on_unless(find_changed_file())) return;
  SavedFile& file = files_.sequence.back();
  const Result<uint64_t> free_bytes = file_system_.free_bytes(dir_);
  const Result<> written = free_bytes && *free_bytes < frame.size() + keep_free
                               ? disk::cannot_write(file.path, ENOSPC)
                               : write_frame(frame, has_collections);
  file.whole_size = journal_->size();
  if (written && level_ != Coverage::kBehind) last_journal_is_spare_ = false;
  const Result<disk::FileStatus> status = journal_->status();
  file.status =
      status ? *status : disk::FileStatus{file.status.inode, file.whole_size, kUnmeasured};
  go_on_unless(written && !status ? status.error() : written);
}

bool Directory::sync_journal() {
  return journal_ && (journal_->unsynced() == 0 || go_on_unless(journal_->sync())) &&
         go_on_unless(check_that_files_would_load());
}

// ---- The snapshot ----

Result<uint64_t> Directory::commit_snapshot(disk::Writer& draft, disk::FileHeader header,
                                            std::vector<std::unique_ptr<disk::File>>& replaced) {
  const bool has_journal = header.has_journal != 0;
  if (Result<> checked = check(); !checked) return checked.error();
  if (has_journal && !sync_journal()) return journal_failed();
  header.journal = files_.next_journal() - (has_journal ? 1 : 0);
  if (!leaves_reserve(draft)) return disk::cannot_write(disk::snapshot_path(dir_), ENOSPC);
  next_snapshot_ms_ = header.created_ms;
  if (!files_.journals().empty()) {
    if (Result<> announced = write_coverage(); !announced) return announced.error();
  }

  const auto replaced_end = files_.sequence.end() - (has_journal ? 1 : 0);
  for (auto each = files_.sequence.begin(); each != replaced_end; ++each) {
    auto file = file_system_.open(each->path, disk::FileSystem::Access::kRead);
    if (file) replaced.push_back(std::move(*file));
  }
  const std::string path = disk::snapshot_path(dir_);
  const Result<disk::FileStatus> status = draft.finish(header, path);
  if (!status) return status.error();
  for (auto each = files_.sequence.begin(); each != replaced_end; ++each) {
    if (!each->is_snapshot()) files_.superseded.push_back(each->path);
  }
  files_.sequence.insert(files_.sequence.erase(files_.sequence.begin(), replaced_end),
                         {path, header, *status, draft.size()});
  last_journal_is_spare_ = false;

  Result<> step = file_system_.sync_folder(dir_);
  if (step) step = remove_superseded();
  if (step) step = cover(has_journal ? Coverage::kJournalled : Coverage::kWholeIfMarked);
  if (!step) return step.error();
  has_lost_files_ = false;
  return files_.fingerprint();
}

// A snapshot that filled the disk to its last block could never be replaced, even by an empty one.
bool Directory::leaves_reserve(const disk::Writer& draft) const {
  const Result<uint64_t> free_bytes = file_system_.free_bytes(dir_);
  const uint64_t freed = files_.snapshot_bytes();
  return !free_bytes || draft.size() <= freed ||
         *free_bytes + freed >= std::min(draft.size(), 2 * environment_.limits.reserve);
}

Result<> Directory::remove_superseded() {
  // Sync the new snapshot's name first. Until then, a power cut may bring back the old snapshot,
  // which needs these journals.
  Result<> step = files_.superseded.empty() ? Result<>() : file_system_.sync_folder(dir_);
  while (step && !files_.superseded.empty()) {
    step = file_system_.remove(files_.superseded.back());
    if (step) files_.superseded.pop_back();
  }
  return step;
}

}  // namespace larder::persist
