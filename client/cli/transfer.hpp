// Export and import. A path of "-" is standard output or input.
#pragma once

#include <chrono>
#include <string>

#include "client/cli/command.hpp"

namespace larder::cli {

// For each answer. One batch may be a 64 MiB value that has to reach the journal.
inline constexpr std::chrono::seconds kTransferTimeout{60};

Outcome export_keys(const Context& context, const std::string& path);
Outcome import_keys(const Context& context, const std::string& path);

inline std::string count_keys(uint64_t count) {
  return std::to_string(count) + (count == 1 ? " key" : " keys");
}

}  // namespace larder::cli
