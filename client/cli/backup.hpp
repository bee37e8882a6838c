// Copying a snapshot out of `dir`, and putting one back. Both need access to `dir`.
#pragma once

#include <string>

#include "client/cli/command.hpp"

namespace larder::cli {

Outcome back_up(const Context& context, const std::string& path);
// Has the running daemon replace its cache, and waits until it has.
Outcome restore(const Context& context, const std::string& path);
// For a daemon that is not running: it restores the snapshot when it next starts.
Outcome restore_at_next_start(const std::string& path, const std::string& dir);

}  // namespace larder::cli
