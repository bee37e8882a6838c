#pragma once

#include <map>

#include "daemon/commands/commands.hpp"
#include "daemon/resp/tracking.hpp"
#include "daemon/resp/watches.hpp"

namespace larder::resp {

class Session;

// What all the Redis clients of a daemon share.
struct Hub {
  // Adds the commands that are about a connection to the table.
  explicit Hub(commands::Commands& command_layer);

  commands::Commands& commands;
  Watches watches{commands.engine().keyspace()};
  Tracking tracking{commands};
  std::map<uint64_t, Session*> sessions;  // by id
  uint64_t last_id = 0;
};

}  // namespace larder::resp
