// Tables that scripts can read but not change, so that no script can affect a later one.
//
// Lua 5.1 has no such tables. Scripts get a view instead: an empty table whose metatable reads from
// the real one and refuses assignments. Functions that bypass metatables must use the checks here.
#pragma once

#include "daemon/lua/api.hpp"

namespace larder::lua {

// Replaces the table at the top of the stack with a view of it.
void make_view(lua_State* vm);

// In all of these, `index` is a positive stack index.
bool is_view(lua_State* vm, int index);
// Raises Redis's error if the value is a view.
void check_writable(lua_State* vm, int index);
// If the value is a view, this replaces it on the stack with the real table, which the caller must
// not let the script get hold of.
void look_through_view(lua_State* vm, int index);

}  // namespace larder::lua
