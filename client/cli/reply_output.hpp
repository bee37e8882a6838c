// How a script's reply is printed.
#pragma once

#include <larder/script.hpp>

#include "client/cli/output.hpp"

namespace larder::cli {

// An array takes a line for each value: bare if the output is raw, and otherwise numbered.
void print_reply(Output& out, ReplyView reply);
// One line, in the form that docs/cli.md gives.
void print_reply_as_json(Output& out, ReplyView reply);

}  // namespace larder::cli
