#pragma once

#include <map>

#include "daemon/commands/commands.hpp"
#include "daemon/resp/channels.hpp"
#include "daemon/resp/notifier.hpp"
#include "daemon/resp/watches.hpp"

namespace larder::resp {

class Session;

// What all the Redis clients of a daemon share.
struct Hub {
  // `live_settings` outlives it, and may change.
  Hub(commands::Commands& command_layer, const config::Settings& live_settings)
      : commands(command_layer), settings(live_settings) {}

  commands::Commands& commands;
  const config::Settings& settings;
  Watches watches{commands.engine().keyspace()};
  Channels channels;
  Notifier notifier{commands.engine().keyspace(), channels, settings};
  std::map<uint64_t, Session*> sessions;  // by id
  uint64_t last_id = 0;
  const int64_t started_ms = commands.engine().clock().unix_ms();
};

}  // namespace larder::resp
