#include "daemon/persist/coverage.hpp"

#include <tuple>

#include "base/boot_id.hpp"

namespace larder::persist {
namespace {

using Access = disk::FileSystem::Access;

// Reads as much of the object as the file holds. The remaining fields keep their defaults.
template <class T>
Result<T> read_object(disk::FileSystem& file_system, const std::string& path) {
  T object{};
  const auto status = file_system.status(path);
  if (!status) return status.error();
  if (!*status) return object;
  const auto file = file_system.open(path, Access::kRead);
  if (!file) return file.error();
  const size_t size = std::min<uint64_t>((*status)->size, sizeof object);
  const Result<> read = (*file)->read_at(0, {reinterpret_cast<char*>(&object), size});
  return read ? Result<T>(object) : read.error();
}

}  // namespace

Result<Coverage::Verdict> Coverage::read(disk::FileSystem& file_system,
                                         const config::Settings& settings, const Files& files) {
  const Result<Coverage> found = read_object<Coverage>(file_system, path_in(settings.dir));
  if (!found)
    return Error{found.error().message + "; mend that, or remove it to load the files as stale"};
  const Coverage& last = *found;
  const bool is_from_first_release = last.boot_id[0] != '\0';
  const bool same_files = last.files == files.fingerprint();
  Verdict verdict{.stopped_cleanly = last.stopped_cleanly != 0,
                  .files_were_replaced = last.level == kWhole && !same_files,
                  .was_committing = !is_from_first_release &&
                                    last.snapshot_ms != files.snapshot_ms() &&
                                    last.next_snapshot_ms == files.snapshot_ms(),
                  .hash_seed = last.hash_seed};
  if (files.lacks_journal()) return verdict;
  if (last.level == kJournalled) {
    const bool same_snapshot =
        is_from_first_release || verdict.was_committing || last.snapshot_ms == files.snapshot_ms();
    // A kill can come between creating a journal and recording its number here, so the files may go
    // on past the recorded journal.
    if (same_snapshot && !files.empty() && last.files < files.next_journal()) {
      verdict.level = kJournalled;
    }
  } else if (last.level == kWhole && same_files) {
    if (verdict.stopped_cleanly || last.boot_id == larder::boot_id()) verdict.level = kWhole;
  } else if (last.level == kWholeIfMarked && same_files) {
    if (SavedMark(file_system, settings).is_set_for(last.files)) verdict.level = kWhole;
  }
  return verdict;
}

Coverage Coverage::of(const Files& files, Level level, uint64_t hash_seed) {
  const uint64_t last_journal = files.journals().empty() ? 0 : files.next_journal() - 1;
  return {.level = level,
          .stopped_cleanly = level == kWhole ? 1U : 0U,
          .files = level == kJournalled ? last_journal : files.fingerprint(),
          .hash_seed = hash_seed,
          .snapshot_ms = files.snapshot_ms()};
}

Result<disk::FileStatus> Coverage::write(disk::FileSystem& file_system,
                                         const std::string& dir) const {
  const auto file = file_system.open(path_in(dir), Access::kUpdate);
  if (!file) return file.error();
  Result<> step = (*file)->write_at(0, disk::bytes_of(*this));
  // An empty file means kBehind too, and truncating needs no room.
  if (!step && level == kBehind) step = (*file)->truncate(0);
  if (step) step = (*file)->sync();
  if (step) step = file_system.sync_folder(dir);
  return step ? (*file)->status() : step.error();
}

bool SavedMark::is_set_for(uint64_t fingerprint) const {
  const Result<uint64_t> found = read_object<uint64_t>(file_system_, path_);
  return found && *found == fingerprint;
}

// Without the mark the files count as stale, which is safe. So a full tmpfs is no error.
void SavedMark::set(uint64_t fingerprint) {
  const auto file = file_system_.open(path_, Access::kReplace);
  if (file) std::ignore = (*file)->write_at(0, disk::bytes_of(fingerprint));
}

// Removal fails only if another user has planted the file, and such a file is harmless, since it
// cannot hold the fingerprint.
void SavedMark::clear() { std::ignore = file_system_.remove(path_); }

}  // namespace larder::persist
