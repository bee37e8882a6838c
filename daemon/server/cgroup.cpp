#include "daemon/server/cgroup.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <vector>

#include "base/text.hpp"

namespace larder::server {
namespace {

using Path = std::filesystem::path;

// Version 1 writes "no limit" as a number just below 2^63.
constexpr int64_t kLeastUnlimited = int64_t{1} << 62;

enum class CgroupVersion { kOne, kTwo };

struct CgroupMount {
  CgroupVersion version;
  Path top;     // the cgroup that is mounted, which in a container is not the root of them all
  Path folder;  // where it is mounted
};

std::vector<std::string> lines_in(const Path& file) {
  std::vector<std::string> lines;
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

bool lists_memory(std::string_view controllers) {
  return (',' + std::string(controllers) + ',').find(",memory,") != std::string::npos;
}

// In mountinfo, a space or a backslash in a path is a backslash and three octal digits.
std::string unescaped(std::string_view field) {
  std::string path;
  while (!field.empty()) {
    uint8_t byte = field[0];
    const bool escape = byte == '\\' && field.size() >= 4;
    if (escape) std::from_chars(&field[1], &field[3] + 1, byte, 8);
    path += static_cast<char>(byte);
    field.remove_prefix(escape ? 4 : 1);
  }
  return path;
}

// Each line is "ID PARENT DEVICE TOP FOLDER OPTIONS [TAG...] - TYPE SOURCE OPTIONS".
std::vector<CgroupMount> memory_mounts(const Path& root) {
  std::vector<CgroupMount> mounts;
  for (const std::string& line : lines_in(root / "proc/self/mountinfo")) {
    const std::vector<std::string_view> fields = split_words(line);
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 6 || fields.end() - dash < 3) continue;
    const bool is_two = dash[1] == "cgroup2";
    if (!is_two && !(dash[1] == "cgroup" && lists_memory(fields.back()))) continue;
    mounts.push_back({is_two ? CgroupVersion::kTwo : CgroupVersion::kOne, unescaped(fields[3]),
                      root / Path(unescaped(fields[4])).relative_path()});
  }
  return mounts;
}

// Each line is "ID:CONTROLLERS:PATH", and version 2's lists no controllers.
Path own_cgroup(const Path& root, CgroupVersion version) {
  for (const std::string& line : lines_in(root / "proc/self/cgroup")) {
    const size_t start = line.find(':') + 1;
    const size_t end = line.find(':', start);
    if (end == std::string::npos) continue;
    const std::string controllers = line.substr(start, end - start);
    if (version == CgroupVersion::kTwo ? controllers.empty() : lists_memory(controllers)) {
      return line.substr(end + 1);
    }
  }
  return {};
}

// The folders of `cgroup` and of the cgroups above it, as far up as the mount shows them.
std::vector<Path> folders_down_to(const Path& cgroup, const CgroupMount& mount) {
  const Path below = cgroup.lexically_relative(mount.top);
  if (below.empty() || *below.begin() == "..") return {};
  std::vector<Path> folders = {mount.folder};
  for (const Path& name : below) {
    if (name != ".") folders.push_back(folders.back() / name);
  }
  return folders;
}

// Adds the number that follows `label` on a line of the file, unless it stands for no limit.
void add_limit(const Path& file, std::string_view label, std::vector<MemoryLimit>& limits) {
  for (const std::string& line : lines_in(file)) {
    if (!line.starts_with(label)) continue;
    const std::optional<int64_t> bytes = parse_integer(line.substr(label.size()));
    if (bytes && *bytes >= 0 && *bytes < kLeastUnlimited) {
      limits.push_back({static_cast<uint64_t>(*bytes), file});
    }
  }
}

}  // namespace

std::optional<MemoryLimit> cgroup_memory_limit(const Path& root) {
  std::vector<MemoryLimit> limits;
  for (const CgroupMount& mount : memory_mounts(root)) {
    const bool is_two = mount.version == CgroupVersion::kTwo;
    const std::vector<Path> folders = folders_down_to(own_cgroup(root, mount.version), mount);
    for (const Path& folder : folders) {
      add_limit(folder / (is_two ? "memory.max" : "memory.limit_in_bytes"), "", limits);
    }
    // Version 1 also reports the limits of the cgroups that a container cannot see.
    if (!is_two && !folders.empty()) {
      add_limit(folders.back() / "memory.stat", "hierarchical_memory_limit ", limits);
    }
  }
  if (limits.empty()) return std::nullopt;
  return *std::ranges::min_element(limits, {}, &MemoryLimit::bytes);
}

}  // namespace larder::server
