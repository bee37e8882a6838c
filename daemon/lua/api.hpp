// Lua's C interface, and a few shorthands for it.
//
// Lua raises an error with longjmp(), from nearly any of its functions. So a function that calls
// Lua must hold nothing that has a destructor, and a function that Lua calls must not throw.
#pragma once

#include <lua.hpp>
#include <string_view>

namespace larder::lua {

// The value as text. A number is converted to a string on the stack, as by lua_tolstring(). Any
// other type gives an empty string.
inline std::string_view to_text(lua_State* vm, int index) {
  size_t size = 0;
  const char* bytes = lua_tolstring(vm, index, &size);
  return bytes ? std::string_view(bytes, size) : "";
}

inline std::string_view check_text(lua_State* vm, int index) {
  size_t size = 0;
  const char* bytes = luaL_checklstring(vm, index, &size);
  return {bytes, size};
}

inline void push_text(lua_State* vm, std::string_view text) {
  lua_pushlstring(vm, text.empty() ? "" : text.data(), text.size());
}

// Lua and Redis treat some strings as C strings, which end at the first NUL.
inline std::string_view before_nul(std::string_view text) {
  return text.substr(0, text.find('\0'));
}

// Pushes a field, ignoring the metatable, and returns its type. `table` is a positive stack index.
inline int push_field(lua_State* vm, int table, std::string_view name) {
  push_text(vm, name);
  lua_rawget(vm, table);
  return lua_type(vm, -1);
}

// Raises an error that starts with the script's name and line. The format is lua_pushfstring()'s.
template <class... Args>
[[noreturn]] void raise(lua_State* vm, const char* format, Args... args) {
  luaL_error(vm, format, args...);
  __builtin_unreachable();
}

// These change the table at the top of the stack.
inline void set_function(lua_State* vm, const char* name, lua_CFunction function) {
  lua_pushcfunction(vm, function);
  lua_setfield(vm, -2, name);
}

inline void remove_field(lua_State* vm, const char* name) {
  lua_pushnil(vm);
  lua_setfield(vm, -2, name);
}

// The wrapper reaches the function that it replaces through call_original().
inline void wrap_function(lua_State* vm, const char* name, lua_CFunction wrapper) {
  lua_getfield(vm, -1, name);
  lua_pushcclosure(vm, wrapper, 1);
  lua_setfield(vm, -2, name);
}

// The original runs in the wrapper's frame, so that its errors name the right function and line.
inline int call_original(lua_State* vm) { return lua_tocfunction(vm, lua_upvalueindex(1))(vm); }

}  // namespace larder::lua
