// The length of a table with a few far-apart keys can be in the billions, so every loop up to
// a length is charged.
#include "daemon/lua/buffer.hpp"
#include "daemon/lua/libraries.hpp"
#include "daemon/lua/read_only.hpp"

namespace larder::lua {
namespace {

int checked_length(lua_State* vm) {
  luaL_checktype(vm, 1, LUA_TTABLE);
  return static_cast<int>(lua_objlen(vm, 1));
}

void move_element(lua_State* vm, Meter& meter, int64_t from, int64_t to) {
  meter.charge(vm, 2);
  lua_rawgeti(vm, 1, static_cast<int>(from));
  lua_rawseti(vm, 1, static_cast<int>(to));
}

int table_insert(lua_State* vm) {
  const int64_t end = int64_t{checked_length(vm)} + 1;
  const int arguments = lua_gettop(vm);
  if (arguments != 2 && arguments != 3) raise(vm, "wrong number of arguments to 'insert'");
  const int64_t position = arguments == 3 ? luaL_checkint(vm, 2) : end;
  check_writable(vm, 1);
  for (int64_t i = end; i > position; --i) move_element(vm, Meter::of(vm), i - 1, i);
  lua_rawseti(vm, 1, static_cast<int>(position));
  return 0;
}

int table_remove(lua_State* vm) {
  const int last = checked_length(vm);
  const int position = luaL_optint(vm, 2, last);
  if (position < 1 || position > last) return 0;
  Meter& meter = Meter::of(vm);
  lua_rawgeti(vm, 1, position);
  for (int i = position; i < last; ++i) move_element(vm, meter, i + 1, i);
  lua_pushnil(vm);
  lua_rawseti(vm, 1, last);
  return 1;
}

int table_concat(lua_State* vm) {
  const std::string_view separator = lua_isnoneornil(vm, 2) ? "" : check_text(vm, 2);
  const int length = checked_length(vm);
  const int first = luaL_optint(vm, 3, 1);
  const int last = luaL_optint(vm, 4, length);
  Buffer joined(vm);
  for (int64_t i = first; i <= last; ++i) {
    lua_rawgeti(vm, 1, static_cast<int>(i));
    if (!lua_isstring(vm, -1)) {
      raise(vm, "invalid value (%s) at index %d in table for 'concat'", luaL_typename(vm, -1),
            static_cast<int>(i));
    }
    if (i != first) joined.add(separator);
    joined.add(to_text(vm, -1));
    lua_pop(vm, 1);
  }
  joined.finish();
  return 1;
}

int is_less(lua_State* vm) {
  lua_pushboolean(vm, lua_lessthan(vm, 1, 2));
  return 1;
}

// Lua's sort() is always given a comparison function, because each call of a function is charged.
// That lets the time limit stop a long sort.
int table_sort(lua_State* vm) {
  if (lua_istable(vm, 1) && lua_isnoneornil(vm, 2)) {
    lua_settop(vm, 1);
    lua_pushcfunction(vm, is_less);
  }
  return call_original(vm);
}

int table_foreach(lua_State* vm) {
  if (lua_istable(vm, 1)) look_through_view(vm, 1);
  return call_original(vm);
}

}  // namespace

void push_table_library(lua_State* vm) {
  push_opened(vm, luaopen_table);
  set_function(vm, "insert", table_insert);
  set_function(vm, "remove", table_remove);
  set_function(vm, "concat", table_concat);
  wrap_function(vm, "foreach", table_foreach);
  wrap_function(vm, "sort", table_sort);
}

}  // namespace larder::lua
