// Copying a snapshot out of `dir`, and putting one back. Both need access to `dir`.
#pragma once

#include <span>
#include <string>

#include "client/cli/command.hpp"
#include "client/cli/left_out.hpp"
#include "disk/format.hpp"

namespace larder::cli {

// Counts the keys that a frame of a snapshot names as left out.
void count_left_out(std::span<const disk::Record> frame, LeftOut& left_out);
// Adds those to the message, and keeps the exit code.
Outcome with_left_out(Outcome outcome, const LeftOut& left_out);

Outcome back_up(const Context& context, const std::string& path);
// Has the running daemon replace its cache, and waits until it has.
Outcome restore(const Context& context, const std::string& path);
// For a daemon that is not running: it restores the snapshot when it next starts.
Outcome restore_at_next_start(const std::string& path, const std::string& dir);

}  // namespace larder::cli
