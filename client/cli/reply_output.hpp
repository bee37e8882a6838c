// How the reply of a Redis command or a script is printed.
#pragma once

#include "client/cli/command.hpp"

namespace larder::cli {

// An array takes a line for each value: bare if the output is raw, and otherwise numbered. With
// --json it is one line, in the form that docs/cli.md gives.
void print_reply(const Context& context, ReplyView reply);

}  // namespace larder::cli
