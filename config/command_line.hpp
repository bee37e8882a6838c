#pragma once

#include <optional>
#include <string>
#include <variant>

#include "config/config.hpp"

namespace larder::config {

struct CommandLine {
  std::optional<std::string> file;  // --config
  bool check = false;               // --check
  Assignments flags;                // --name value
};

// larderd's arguments, or an exit status once help, the version or a mistake has been printed.
std::variant<CommandLine, int> parse_command_line(int argc, const char* const* argv);

}  // namespace larder::config
