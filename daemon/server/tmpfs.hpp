// The file system that holds a segment.
#pragma once

#include <cstdint>
#include <string>

#include "base/result.hpp"

namespace larder::server {

struct Tmpfs {
  uint64_t size = 0;
  uint64_t available = 0;
  bool in_memory = false;
};

// Each takes the segment's path.
std::string folder_of(const std::string& path);
Result<Tmpfs> tmpfs_of(const std::string& path);
// The free bytes there.
uint64_t room_beside(const std::string& path);

}  // namespace larder::server
