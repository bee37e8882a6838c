// Making a cluster look like one server: a command on keys of several slots is split, and one on
// the whole server visits every master. Neither is atomic.
#pragma once

#include "daemon/commands/command_table.hpp"
#include "daemon/upstream/slot_table.hpp"

namespace larder::upstream {

struct Split {
  struct Part {
    int slot;
    Command command;
  };

  std::vector<Part> parts;
  // From the parts' replies, none of which is an error.
  std::function<Value(std::vector<Value>)> merge;
};

// Whether the command is about all of a server's keys, scripts or clients.
bool visits_every_master(Words words);
// Nothing if the command goes to one node as it is. An error is the reply.
Result<std::optional<Split>> split(const commands::Command& command, Words words,
                                   const SlotTable& slots);

}  // namespace larder::upstream
