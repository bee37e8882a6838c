#include "daemon/server/control_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <filesystem>

#include "base/text.hpp"

namespace larder::server {

Result<std::unique_ptr<ControlFile>> ControlFile::open(const std::string& dir) {
  const auto unusable = [&](const std::string& cause) {
    return Error{fmt::format("cannot use {} as dir: {}; choose a folder that this user can write",
                             quote(dir), cause)};
  };
  std::error_code failure;
  std::filesystem::create_directories(dir, failure);
  if (failure) return unusable(failure.message());

  // A file of its own: any client could lock the ones that it is handed.
  auto file = std::make_unique<ControlFile>();
  file->lock_ = shm::Fd(::open((dir + "/lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file->lock_) return unusable(describe_errno(errno));
  if (flock(file->lock_.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return unusable(describe_errno(errno));
    return Error{
        fmt::format("another larderd is already running in {}; stop it, or give this one its own "
                    "socket and dir",
                    quote(dir))};
  }

  const std::string path = dir + "/control";
  const shm::Fd writable(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!writable) return unusable(describe_errno(errno));
  if (const int error = posix_fallocate(writable.get(), 0, shm::kControlPageSize)) {
    return unusable(describe_errno(error));
  }
  file->mapping_ = shm::Mapping(writable, shm::kControlPageSize, shm::Mapping::kReadWrite);
  if (!file->mapping_) return unusable(describe_errno(errno));
  file->read_only_ = shm::Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file->read_only_) return unusable(describe_errno(errno));
  return file;
}

bool ControlFile::is_current(uint64_t segment_id) const {
  return segment_id != 0 &&
         (segment_id == page().segment_id || segment_id == page().next_segment_id);
}

uint64_t ControlFile::enter_service(uint64_t segment_id) {
  page().segment_id = segment_id;
  page().next_segment_id = 0;
  // The epoch comes first, so that a client that sees a daemon present sees that it is a new one.
  // It also pairs with the acquire in Session::ready_to_read(), which then reads segment_id.
  const uint64_t epoch = ++page().epoch;

  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&page().presence, &attributes);
  pthread_mutexattr_destroy(&attributes);
  pthread_mutex_lock(&page().presence);
  in_service_ = true;
  return epoch;
}

void ControlFile::leave_service() {
  if (std::exchange(in_service_, false)) pthread_mutex_unlock(&page().presence);
}

void ControlFile::withdraw_segment() {
  page().segment_id = 0;
  ++page().epoch;
}

}  // namespace larder::server
