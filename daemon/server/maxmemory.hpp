#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/result.hpp"

namespace larder::server {

// What maxmemory comes to for a segment at `path`, given the room on its file system. What a
// predecessor was `granted` still stands: a tmpfs that others have filled since must not keep a
// successor from its keys.
Result<uint64_t> resolve_maxmemory(std::optional<uint64_t> setting, const std::string& path,
                                   uint64_t granted = 0);

}  // namespace larder::server
