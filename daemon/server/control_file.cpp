#include "daemon/server/control_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>
#include <tuple>

#include "base/log.hpp"
#include "base/text.hpp"
#include "daemon/persist/own_files.hpp"
#include "daemon/server/same_file.hpp"
#include "daemon/server/system.hpp"

namespace larder::server {
namespace {

shm::Fd open_or_create(const std::string& path) {
  return shm::Fd(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
}

}  // namespace

Result<std::unique_ptr<ControlFile>> ControlFile::open(const std::string& dir) {
  auto control = std::make_unique<ControlFile>();
  control->dir_ = dir;
  control->path_ = dir + "/control";
  control->dir_hash_ = disk::checksum_of(dir);
  if (Result<> locked = control->lock(); !locked) return locked.error();

  const shm::Fd& file = control->file_ = open_or_create(control->path_);
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) return control->unusable(errno);
  control->inode_ = status.st_ino;
  if (const int error = posix_fallocate(file.get(), 0, shm::kControlPageSize)) {
    return control->unusable(error);
  }
  control->mapping_ = shm::Mapping(file, shm::kControlPageSize, shm::Mapping::kReadWrite);
  if (!control->mapping_) return control->unusable(errno);
  control->read_only_ = shm::Fd(::open(control->path_.c_str(), O_RDONLY | O_CLOEXEC));
  if (!control->read_only_ ||
      pread(file.get(), &control->page_, offsetof(shm::ControlPage, presence), 0) < 0) {
    return control->unusable(errno);
  }
  return control;
}

Error ControlFile::unusable(int number) const {
  return {fmt::format("cannot use {} as dir: {}; choose a folder that this user can write",
                      quote(dir_), describe_errno(number))};
}

// The lock is a file of its own, since any client could lock the files that it is handed.
Result<> ControlFile::lock() {
  std::error_code failure;
  std::filesystem::create_directories(dir_, failure);
  if (failure) return unusable(failure.value());
  shm::Fd file = open_or_create(dir_ + "/lock");
  if (!file) return unusable(errno);
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return unusable(errno);
    return Error{
        fmt::format("another larderd is already running in {}; stop it, or give this one its own "
                    "socket and dir",
                    quote(dir_))};
  }
  lock_ = std::move(file);
  return {};
}

Result<> ControlFile::hold() {
  const std::lock_guard guard(mutex_);
  if (!is_at(lock_, dir_ + "/lock")) {
    if (Result<> locked = lock(); !locked) return locked;
    log::warning("the lock in {} had been removed, and is back", quote(dir_));
  }
  // Write both: clients hold the original file, and a successor reads whichever file
  // has the name now.
  write_page(file_);
  if (!is_at(file_, path_)) write_page(open_or_create(path_));
  return {};
}

// Never through the mapping, which raises SIGBUS if someone has truncated the file. A failure does
// no harm to a successor, which finds the same in the segment's own page.
void ControlFile::write_page(const shm::Fd& file) const {
  std::array<char, sizeof page_> found{};
  const size_t size = presence_ ? sizeof page_ : offsetof(shm::ControlPage, presence);
  const shm::ControlPage wanted{.epoch = page_.epoch.load(),
                                .segment_id = page_.segment_id.load(),
                                .next_segment_id = page_.next_segment_id.load(),
                                .maxmemory = page_.maxmemory.load(),
                                .dir_hash = 0,
                                .control_inode = 0,
                                .presence = page_.presence};
  const std::string_view bytes = disk::bytes_of(wanted).substr(0, size);
  if (pread(file.get(), found.data(), size, 0) == static_cast<ssize_t>(size) &&
      bytes == std::string_view(found.data(), size)) {
    return;
  }
  // The epoch comes last, so that a client that sees it rise then reads the new segment_id.
  constexpr size_t kEpochSize = sizeof wanted.epoch;
  std::ignore = pwrite(file.get(), bytes.data() + kEpochSize, size - kEpochSize, kEpochSize);
  std::ignore = pwrite(file.get(), bytes.data(), kEpochSize, 0);
}

bool ControlFile::adopt(shm::Header& segment, const persist::Files& files) {
  const std::lock_guard guard(mutex_);
  shm::ControlPage& twin = shm::control_page_in(segment);
  const bool is_named =
      segment.id != 0 && (segment.id == page_.segment_id || segment.id == page_.next_segment_id);
  // True if the control file has been removed, or an older one has been copied over it.
  const bool is_later = twin.dir_hash == dir_hash_ && twin.epoch > page_.epoch;
  if (!is_named) {
    if (!is_later || !(files.empty() || persist::OwnFiles::in(segment).are(files))) return false;
    log::warning(
        "{} has no record of the segment, which is taken over all the same; to start "
        "afresh, remove the segment too",
        quote(dir_));
  }
  // In this case the first release has served the segment since, and left OwnFiles out of date.
  if (twin.epoch < page_.epoch) persist::OwnFiles::in(segment).set_unknown();
  if (is_later) {
    page_.epoch = twin.epoch.load();
    page_.segment_id = segment.id;
  }
  // Clients of the first release ask for the new control file only along with a new segment.
  const bool needs_new_id = twin.control_inode != 0 && twin.control_inode != inode_;
  const uint64_t id = needs_new_id ? random_word() : segment.id;
  page_.next_segment_id = id;
  write_page(file_);
  segment.id = id;
  return true;
}

void ControlFile::announce(shm::Header& segment) {
  const std::lock_guard guard(mutex_);
  shm::control_page_in(segment).epoch = page_.epoch.load();
  page_.next_segment_id = segment.id;
  write_page(file_);
}

void ControlFile::withdraw_segment() {
  const std::lock_guard guard(mutex_);
  page_.segment_id = page_.next_segment_id = 0;
  ++page_.epoch;
  write_page(file_);
}

uint64_t ControlFile::enter_service(shm::Header& segment) {
  const std::lock_guard guard(mutex_);
  shm::ControlPage& twin = shm::control_page_in(segment);
  twin.dir_hash = dir_hash_;
  twin.control_inode = inode_;
  twin.segment_id = segment.id;
  // The epoch comes before presence, so that a client that sees a daemon present sees that it is a
  // new one. It also pairs with the acquire in ThreadState::is_ready_to_read().
  twin.epoch = ++page_.epoch;
  const bool is_new_segment = page_.segment_id.exchange(segment.id) != segment.id;
  page_.next_segment_id = 0;
  write_page(file_);
  presence_.emplace(*mapping_.as<shm::ControlPage>(), twin);
  std::ignore = pread(file_.get(), &page_.presence, sizeof page_.presence,
                      offsetof(shm::ControlPage, presence));
  // Until now, a client may have gone on reading a segment that this daemon could not reach.
  if (is_new_segment) std::this_thread::sleep_for(std::chrono::microseconds(shm::kRecheckUs));
  return page_.epoch;
}

void ControlFile::leave_service() {
  const std::lock_guard guard(mutex_);
  presence_.reset();
}

}  // namespace larder::server
