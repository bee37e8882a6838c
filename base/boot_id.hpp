#pragma once

#include <array>
#include <fstream>

namespace larder {

// Differs at each boot. A mapped file from an earlier boot may have lost any of its last stores.
inline std::array<char, 40> boot_id() {
  std::array<char, 40> id{};
  std::ifstream("/proc/sys/kernel/random/boot_id").getline(id.data(), id.size());
  return id;
}

}  // namespace larder
