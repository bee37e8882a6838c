#include "daemon/persist/restore.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "daemon/persist/coverage.hpp"

namespace larder::persist {
namespace {

// Every record is decoded, so that nothing is given up for a file that would not load.
Result<SavedFile> verify_snapshot(disk::FileSystem& file_system, const std::string& path,
                                  std::span<const config::Upstream> upstreams) {
  Result<SavedFile> file = SavedFile::inspect(file_system, path, disk::FileKind::kSnapshot);
  if (!file) return file;
  const Result<> read =
      file->read(file_system, [&](std::span<const disk::Record> frame) -> Result<> {
        for (int database = 0; database < shm::kDatabases; ++database) {
          const auto covers = [&](const config::Upstream& each) { return each.covers(database); };
          const int table = shm::table_of(file->header.order, database);
          if (std::ranges::none_of(upstreams, covers) ||
              std::ranges::count(frame, table, &disk::Record::table) == 0) {
            continue;
          }
          return Error{
              fmt::format("{} has keys in database {}, which now has an upstream; start larderd "
                          "without that [[upstream]] first",
                          quote(path), database)};
        }
        return {};
      });
  return read ? file : read.error();
}

// A backup's header may say that a journal follows it. A restore does not want that journal, so the
// mark is cleared, or the start would warn that it is missing.
Result<> detach_from_journal(disk::FileSystem& file_system, SavedFile& snapshot) {
  snapshot.header.has_journal = 0;
  snapshot.header.checksum = disk::checksum_of(snapshot.header, 0);
  const auto file = file_system.open(snapshot.path, disk::FileSystem::Access::kUpdate);
  if (!file) return file.error();
  const Result<> written = (*file)->write_at(0, disk::bytes_of(snapshot.header));
  return written ? (*file)->sync() : written;
}

}  // namespace

Result<> restore_if_asked(const Environment& environment, const config::Settings& settings) {
  const std::string& dir = settings.dir;
  disk::FileSystem& file_system = environment.file_system;
  const std::string path = disk::restore_path(dir);
  const auto present = file_system.status(path);
  if (!present) return present.error();
  if (!*present) return {};

  environment.on_activity("checking the snapshot to restore");
  Result<SavedFile> snapshot = verify_snapshot(file_system, path, settings.upstreams);
  if (!snapshot) {
    log::error("restored nothing: {}", snapshot.error().message);
    return set_aside(file_system, dir, {&path, 1}, environment.clock.unix_ms(),
                     "it could not be restored");
  }
  log::notice("restoring {}, with {} keys", quote(path), snapshot->header.keys);
  Result<> step = detach_from_journal(file_system, *snapshot);
  if (step) step = set_aside_saved_files(environment, dir, "a restore has taken its place");
  if (!step) return step;
  const auto recorded =
      Coverage::of({.sequence = {*snapshot}}, Coverage::kWhole, 0).write(file_system, dir);
  if (!recorded) return recorded.error();

  const auto segment = environment.segments.open_last({});
  if (!segment) return segment.error();
  if (*segment) (*segment)->discard();
  step = file_system.rename(path, disk::snapshot_path(dir));
  return step ? file_system.sync_folder(dir) : step;
}

Result<> set_aside_saved_files(const Environment& environment, const std::string& dir,
                               std::string_view reason) {
  const auto paths = list_saved_files(environment.file_system, dir);
  if (!paths) return paths.error();
  return set_aside(environment.file_system, dir, *paths, environment.clock.unix_ms(), reason);
}

}  // namespace larder::persist
