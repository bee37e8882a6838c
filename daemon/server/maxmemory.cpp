#include "daemon/server/maxmemory.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include "base/text.hpp"
#include "config/settings.hpp"
#include "daemon/server/tmpfs.hpp"
#include "daemon/store/keyspace.hpp"

namespace larder::server {

static_assert(store::segment_size_for(config::kMaxMaxmemory) <= shm::kMaxSegmentSize);

Result<uint64_t> resolve_maxmemory(std::optional<uint64_t> setting, const std::string& path,
                                   uint64_t granted) {
  const Result<Tmpfs> tmpfs = tmpfs_of(path);
  if (!tmpfs) return tmpfs.error();
  struct stat status {};
  const uint64_t held = stat(path.c_str(), &status) == 0 ? status.st_blocks * 512 : 0;
  uint64_t room = std::min(tmpfs->available + held, tmpfs->size);
  uint64_t fits = std::min(store::maxmemory_for(room) >> 20 << 20, config::kMaxMaxmemory);
  if (granted > fits && store::segment_size_for(granted) <= tmpfs->size) {
    fits = granted;
    room = store::segment_size_for(granted);
  }

  uint64_t wanted = setting.value_or(std::min(config::kDefaultMaxmemory, fits));
  if (wanted == 0) wanted = std::max(fits, config::kMinMaxmemory);
  if (store::segment_size_for(wanted) <= room) return wanted;
  return Error{fmt::format(
      "maxmemory {} needs a segment of {}, but {} has room for {}. {}nlarge that tmpfs "
      "(mount -o remount,size=...; Docker gives 64 MB unless run with --shm-size)",
      human_size(wanted), human_size(store::segment_size_for(wanted)), quote(folder_of(path)),
      human_size(room), fits == 0 ? "E" : fmt::format("Lower it to {}mb, or e", fits >> 20))};
}

}  // namespace larder::server
