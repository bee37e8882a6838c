// The memory limit that a container or a systemd unit puts on this process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace larder::server {

struct MemoryLimit {
  uint64_t bytes = 0;
  std::string file;  // where it was read, so that a message can say which cgroup sets it
};

// The tightest hard limit of the process's cgroup and of those above it, in cgroup v1 or v2.
// Nothing if there is none, or none that the process can read. `root` holds proc and sys.
std::optional<MemoryLimit> cgroup_memory_limit(const std::filesystem::path& root = "/");

}  // namespace larder::server
