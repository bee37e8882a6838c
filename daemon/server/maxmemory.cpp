#include "daemon/server/maxmemory.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include "base/log.hpp"
#include "base/text.hpp"
#include "config/settings.hpp"
#include "daemon/server/tmpfs.hpp"
#include "daemon/store/keyspace.hpp"

namespace larder::server {

namespace {

static_assert(store::segment_size_for(config::kMaxMaxmemory) <= shm::kMaxSegmentSize);

// The journal's queue of 64 MiB, and 8 MiB for the program itself and a snapshot's buffers.
constexpr uint64_t kFixedHeadroom = uint64_t{72} << 20;

// What a cgroup's limit must leave beside the segment, for the daemon's private memory. The
// sixteenth is for what grows with the cache: page tables, eviction queues and long values. The cap
// leaves some cache under a limit too small for all that.
uint64_t headroom_under(uint64_t limit) {
  return std::min(kFixedHeadroom + limit / 16, limit / 4 * 3);
}

// The largest maxmemory, in whole MiB, whose segment fits in `bytes`.
uint64_t maxmemory_within(uint64_t bytes) {
  return std::min(store::maxmemory_for(bytes) >> 20 << 20, config::kMaxMaxmemory);
}

uint64_t maxmemory_under(uint64_t limit) {
  return maxmemory_within(room_for_segments_under(limit));
}

// The least limit, in whole MiB, that `maxmemory` fits. This solves headroom_under for the limit.
uint64_t limit_for(uint64_t maxmemory) {
  const uint64_t segment = store::segment_size_for(maxmemory);
  uint64_t limit = std::min((segment + kFixedHeadroom) / 15 * 16, segment * 4) >> 20 << 20;
  while (maxmemory_under(limit) < maxmemory) limit += 1 << 20;
  return limit;
}

void warn_of_limit(uint64_t maxmemory, const MemoryLimit& limit) {
  const uint64_t fits = maxmemory_under(limit.bytes);
  log::warning(
      "maxmemory {} does not fit the memory limit of {} in {}: its segment grows to {}, and the "
      "daemon needs {} besides, so the kernel may kill it as the cache fills. {}aise the limit to "
      "{}M (MemoryMax= under systemd, --memory in Docker)",
      human_size(maxmemory), human_size(limit.bytes), quote(limit.file),
      human_size(store::segment_size_for(maxmemory)), human_size(headroom_under(limit.bytes)),
      fits == 0 ? "R" : fmt::format("Lower maxmemory to {}mb, or r", fits >> 20),
      limit_for(maxmemory) >> 20);
}

Result<uint64_t> fit_to_tmpfs(std::optional<uint64_t> setting, const std::string& path,
                              uint64_t granted) {
  const Result<Tmpfs> tmpfs = tmpfs_of(path);
  if (!tmpfs) return tmpfs.error();
  struct stat status {};
  const uint64_t held = stat(path.c_str(), &status) == 0 ? status.st_blocks * 512 : 0;
  uint64_t room = std::min(tmpfs->available + held, tmpfs->size);
  uint64_t fits = maxmemory_within(room);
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

}  // namespace

uint64_t room_for_segments_under(uint64_t limit) { return limit - headroom_under(limit); }

Result<uint64_t> resolve_maxmemory(std::optional<uint64_t> setting, const std::string& path,
                                   uint64_t granted, const std::optional<MemoryLimit>& limit) {
  Result<uint64_t> maxmemory = fit_to_tmpfs(setting, path, granted);
  if (!maxmemory || !limit) return maxmemory;
  const uint64_t fits = maxmemory_under(limit->bytes);
  if (setting.value_or(0) == 0 && *maxmemory > fits) {
    *maxmemory = std::max(fits, config::kMinMaxmemory);
    log::notice("fitted maxmemory to the memory limit of {} in {}: it is {}",
                human_size(limit->bytes), quote(limit->file), human_size(*maxmemory));
  }
  if (*maxmemory > fits) warn_of_limit(*maxmemory, *limit);
  return maxmemory;
}

}  // namespace larder::server
