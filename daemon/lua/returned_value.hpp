#pragma once

#include "daemon/lua/api.hpp"
#include "daemon/reply/writer.hpp"

namespace larder::lua {

// Pops what a script has returned, and writes it as Redis would. `resp3` is what redis.setresp()
// chose. This counts toward the script's limits.
void write_returned_value(lua_State* vm, bool resp3, reply::Writer& out);

}  // namespace larder::lua
