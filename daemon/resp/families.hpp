// The commands that only a Redis client has, since they are about its connection.
#pragma once

#include "daemon/commands/call.hpp"
#include "daemon/resp/hub.hpp"
#include "daemon/resp/session.hpp"

namespace larder::resp {

using commands::Call;
using commands::excerpt;
using commands::Family;
using commands::list_subcommands;

Family connection_commands();
Family client_commands();
Family client_list_commands();
Family tracking_commands();
Family transaction_commands();
Family subscribe_commands();

// The cast is safe: these commands have kNeedsSession, and only a Session may run such a command.
inline Session& session_of(const Call& call) { return static_cast<Session&>(call.client); }

}  // namespace larder::resp
