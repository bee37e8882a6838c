// The libraries that scripts see, apart from `redis`. Each function pushes its library's table.
//
// They are Lua's own, except for the functions that could run past a limit unnoticed, crash, or
// leave something behind for a later script.
#pragma once

#include "daemon/lua/api.hpp"

namespace larder::lua {

// The base library is the table of globals. It must be first, and opens `coroutine` as well.
void push_base_library(lua_State* vm);
void push_coroutine_library(lua_State* vm);
void push_string_library(lua_State* vm);
void push_table_library(lua_State* vm);
void push_math_library(lua_State* vm);
void push_bit_library(lua_State* vm);
void push_json_library(lua_State* vm);

// Wraps a library function that takes any number of numeric arguments, so that the time limit
// covers converting them: each may be a very long string.
int with_timed_conversions(lua_State* vm);

inline void push_opened(lua_State* vm, lua_CFunction open) {
  lua_pushcfunction(vm, open);
  lua_call(vm, 0, 1);
}

}  // namespace larder::lua
