#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/result.hpp"
#include "daemon/server/cgroup.hpp"

namespace larder::server {

// What maxmemory comes to for a segment at `path`, given the room on its file system. What a
// predecessor was `granted` still stands: a tmpfs that others have filled since must not keep a
// successor from its keys.
//
// The default and 0 are also fitted to `limit`. A size that was asked for is kept even if it does
// not fit that limit, with a warning in the log, because the cache may never fill.
Result<uint64_t> resolve_maxmemory(std::optional<uint64_t> setting, const std::string& path,
                                   uint64_t granted = 0,
                                   const std::optional<MemoryLimit>& limit = cgroup_memory_limit());

}  // namespace larder::server
