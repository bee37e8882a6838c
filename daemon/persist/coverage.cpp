#include "daemon/persist/coverage.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <tuple>

#include "base/boot_id.hpp"
#include "base/text.hpp"
#include "daemon/persist/files.hpp"

namespace larder::persist {
namespace {

std::string path_in(const std::string& dir) { return dir + "/coverage"; }

}  // namespace

Result<Coverage> Coverage::open(const std::string& dir) {
  Coverage coverage;
  coverage.dir_ = dir;
  coverage.file_ = shm::Fd(::open(path_in(dir).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!coverage.file_) {
    return Error{fmt::format("cannot write {}: {}; free space on its disk, or choose another dir",
                             quote(path_in(dir)), describe_errno(errno))};
  }
  coverage.state_.boot_id = boot_id();
  State last;
  if (pread(coverage.file_.get(), &last, sizeof last, 0) != sizeof last) return coverage;
  const bool still_whole = last.level == kWhole && last.files == fingerprint_files(dir) &&
                           (last.stopped_cleanly != 0 || last.boot_id == coverage.state_.boot_id);
  if (still_whole || last.level == kJournalled) coverage.state_.level = last.level;
  return coverage;
}

void Coverage::set(Level level, bool stopped_cleanly) {
  const State next{level, stopped_cleanly ? 1U : 0U, level == kWhole ? fingerprint_files(dir_) : 0,
                   state_.boot_id};
  state_ = next;
  // An empty file means kBehind, and truncating needs no room.
  if (pwrite(file_.get(), &next, sizeof next, 0) != sizeof next) {
    std::ignore = ftruncate(file_.get(), 0);
  }
}

void Coverage::sync() const { fdatasync(file_.get()); }

}  // namespace larder::persist
