#include "daemon/persist/coverage.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include "base/boot_id.hpp"
#include "base/text.hpp"

namespace larder::persist {

Result<Coverage> Coverage::open(const std::string& dir) {
  const std::string path = dir + "/coverage";
  const shm::Fd file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  Coverage coverage;
  if (file && (errno = posix_fallocate(file.get(), 0, sizeof(State))) == 0) {
    coverage.mapping_ = shm::Mapping(file, sizeof(State), shm::Mapping::kReadWrite);
  }
  if (!coverage.mapping_) {
    return Error{fmt::format("cannot write {}: {}; free space on its disk, or choose another dir",
                             quote(path), describe_errno(errno))};
  }
  State& state = coverage.state();
  const bool believable = state.stopped_cleanly != 0 || state.boot_id == boot_id();
  if (state.level > kJournalled || (state.level == kWhole && !believable)) state.level = kBehind;
  state.boot_id = boot_id();
  if (std::exchange(state.stopped_cleanly, 0) != 0) coverage.sync();
  return coverage;
}

void Coverage::set(Level level) {
  // kJournalled is believed after any crash, so it has to end durably. That is rare.
  if (state().level.exchange(level) == kJournalled && level != kJournalled) sync();
}

void Coverage::close_cleanly() {
  state().stopped_cleanly = 1;
  sync();
}

void Coverage::sync() { msync(&state(), sizeof(State), MS_SYNC); }

}  // namespace larder::persist
