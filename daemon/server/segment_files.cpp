#include "daemon/server/segment_files.hpp"

#include <thread>

#include "base/log.hpp"
#include "base/text.hpp"
#include "daemon/server/maxmemory.hpp"
#include "daemon/server/system.hpp"
#include "daemon/server/tmpfs.hpp"
#include "disk/names.hpp"

namespace larder::server {

SegmentFiles::SegmentFiles(std::string path, ControlFile& control)
    : path_(std::move(path)), control_(control) {
  unlink(disk::draft_of(path_).c_str());
}

Result<std::unique_ptr<persist::Segment>> SegmentFiles::open_last(const persist::Files& files) {
  Result<std::unique_ptr<SegmentFile>> file = SegmentFile::open(path_, control_);
  if (!file) return file.error();
  if (*file) {
    Result<> usable = (*file)->map();
    if (usable && !control_.adopt((*file)->header(), files)) {
      usable = Error{"it is not the one that was last used with this dir"};
    }
    if (usable) return std::unique_ptr<persist::Segment>(std::move(*file));
    log::warning("replacing the segment {}: {}", quote(path_), usable.error().message);
    (*file)->discard();
  } else if (control_.has_segment()) {
    log::warning("replacing the segment {}: it was unlinked, or lost in a reboot", quote(path_));
  }
  return std::unique_ptr<persist::Segment>();
}

Result<std::unique_ptr<persist::Segment>> SegmentFiles::create(std::optional<uint64_t> hash_seed) {
  auto file = SegmentFile::create(path_, control_, hash_seed.value_or(random_word()));
  if (!file) return file.error();
  return std::unique_ptr<persist::Segment>(std::move(*file));
}

uint64_t SegmentFiles::room_for_another(uint64_t bytes_in_use) const {
  const std::optional<MemoryLimit> limit = cgroup_memory_limit();
  const uint64_t allowed = limit ? room_for_segments_under(limit->bytes) : UINT64_MAX;
  return std::min(room_beside(path_), allowed - std::min(allowed, bytes_in_use));
}

bool SegmentFiles::wait_for_room() {
  constexpr auto kPause = std::chrono::milliseconds(100);
  constexpr int kMaxWaits = std::chrono::seconds(10) / kPause;
  if (waits_ == 0) {
    log::warning("the segment's tmpfs is full; waiting up to 10 s for clients to let go of memory");
    // Each client then unmaps the old segment at its next call.
    control_.withdraw_segment();
  }
  if (++waits_ > kMaxWaits) return false;
  std::this_thread::sleep_for(kPause);
  return true;
}

}  // namespace larder::server
