// In Lua, an error reply is a table whose field `err` holds the text.
#pragma once

#include <algorithm>

#include "daemon/lua/buffer.hpp"

namespace larder::lua {

// The field that marks an error which the host has counted. Its name is Redis's.
inline constexpr const char* kCountedField = "ignore_error_stats_update";

inline std::string_view without_final_line_ends(std::string_view text) {
  return text.substr(0, text.find_last_not_of("\r\n") + 1);
}

// The first word of `text` is its code. A single word gets the code ERR.
inline void push_error_table(lua_State* vm, std::string_view text) {
  const size_t space = text.find(' ');
  const bool has_code = space != std::string_view::npos;
  std::string_view message = without_final_line_ends(has_code ? text.substr(space + 1) : text);
  message.remove_prefix(std::min(message.find_first_not_of("\r\n"), message.size()));
  lua_createtable(vm, 0, 2);
  push_text(vm, has_code ? text.substr(0, space + 1) : "ERR ");
  push_text(vm, message);
  lua_concat(vm, 2);
  lua_setfield(vm, -2, "err");
}

inline bool is_counted_error(lua_State* vm, int table) {
  const bool counted =
      push_field(vm, table, kCountedField) == LUA_TBOOLEAN && lua_toboolean(vm, -1);
  lua_pop(vm, 1);
  return counted;
}

// A status or an error is one line in RESP. This pushes `text` with spaces for its line ends, and
// returns what it pushed.
inline std::string_view push_as_one_line(lua_State* vm, std::string_view text) {
  Buffer line(vm);
  Meter::of(vm).charge(vm, text.size());
  std::replace_copy_if(
      text.begin(), text.end(), line.extend(text.size()),
      [](char byte) { return byte == '\r' || byte == '\n'; }, ' ');
  line.finish();
  return to_text(vm, -1);
}

}  // namespace larder::lua
