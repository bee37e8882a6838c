#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/result.hpp"
#include "daemon/server/cgroup.hpp"

namespace larder::server {

// What maxmemory comes to for a segment at `path`, given the room on its file system. `granted` is
// a predecessor's maxmemory, which is still allowed even if others have filled the tmpfs since: a
// successor must be able to take over all the keys.
//
// The default and 0 are also fitted to `limit`. A size that was asked for is kept even if it does
// not fit that limit, with a warning in the log, because the cache may never fill.
Result<uint64_t> resolve_maxmemory(std::optional<uint64_t> setting, const std::string& path,
                                   uint64_t granted = 0,
                                   const std::optional<MemoryLimit>& limit = cgroup_memory_limit());

// What a cgroup's limit leaves once the daemon has its private memory.
uint64_t room_for_segments_under(uint64_t limit);

}  // namespace larder::server
