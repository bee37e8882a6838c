#pragma once

#include "daemon/lua/api.hpp"
#include "daemon/lua/redis_library.hpp"

namespace larder::lua {

// Gives a new Lua state all that scripts may use, and makes it read-only. This pushes the real
// table of globals, of which scripts only have a view.
void open_sandbox(lua_State* vm, RedisLibrary& redis);

}  // namespace larder::lua
