#include "daemon/server/tmpfs.hpp"

#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <filesystem>

#include "base/text.hpp"

namespace larder::server {

std::string folder_of(const std::string& path) { return std::filesystem::path(path).parent_path(); }

Result<Tmpfs> tmpfs_of(const std::string& path) {
  struct statfs status {};
  if (statfs(folder_of(path).c_str(), &status) != 0) {
    return Error{fmt::format("cannot use {} for the segment: {}; name a file on a tmpfs",
                             quote(folder_of(path)), describe_errno(errno))};
  }
  const uint64_t memory = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  const bool in_memory = status.f_type == TMPFS_MAGIC;
  if (status.f_blocks == 0) return Tmpfs{memory, memory, in_memory};  // mounted with no limit
  const uint64_t block = status.f_bsize;
  return Tmpfs{std::min(status.f_blocks * block, memory), std::min(status.f_bavail * block, memory),
               in_memory};
}

uint64_t room_beside(const std::string& path) {
  const Result<Tmpfs> tmpfs = tmpfs_of(path);
  return tmpfs ? tmpfs->available : 0;
}

}  // namespace larder::server
