// Works out paths. Creates nothing.
#pragma once

#include <sys/un.h>

#include <string>
#include <string_view>

#include "base/result.hpp"
#include "config/settings.hpp"

namespace larder::config {

inline constexpr size_t kMaxSocketPath = sizeof(sockaddr_un::sun_path) - 1;

// An absolute path in normal form. "~/" starts at the home folder; any other relative path starts
// at `folder`, or at the working directory if that is empty. Errors are worded as in values.hpp.
Result<std::string> parse_path(std::string_view text, const std::string& folder, size_t max_length);

// Gives socket, segment and dir their defaults where they are empty. Daemons with different sockets
// get different files, and one that restarts finds its own again.
Result<> fill_default_paths(Settings& settings);

}  // namespace larder::config
