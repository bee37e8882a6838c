#include "daemon/lua/buffer.hpp"
#include "daemon/lua/compiler.hpp"
#include "daemon/lua/libraries.hpp"
#include "daemon/lua/read_only.hpp"

namespace larder::lua {
namespace {

int write_unless_view(lua_State* vm) {
  if (lua_istable(vm, 1)) check_writable(vm, 1);
  return call_original(vm);
}

int read_through_view(lua_State* vm) {
  if (lua_istable(vm, 1)) look_through_view(vm, 1);
  return call_original(vm);
}

// pairs(). Its upvalue is the sandbox's next(), which reads through read-only views.
int base_pairs(lua_State* vm) {
  luaL_checktype(vm, 1, LUA_TTABLE);
  lua_pushvalue(vm, lua_upvalueindex(1));
  lua_pushvalue(vm, 1);
  lua_pushnil(vm);
  return 3;
}

int base_getmetatable(lua_State* vm) {
  if (!lua_istable(vm, 1) || !is_view(vm, 1)) return call_original(vm);
  lua_pushnil(vm);
  return 1;
}

// Replaces Lua's unpack(), which overflows an int when it counts the results.
int base_unpack(lua_State* vm) {
  luaL_checktype(vm, 1, LUA_TTABLE);
  const int first = luaL_optint(vm, 2, 1);
  const int last =
      lua_isnoneornil(vm, 3) ? static_cast<int>(lua_objlen(vm, 1)) : luaL_checkint(vm, 3);
  const int64_t count = int64_t{last} - first + 1;
  if (count <= 0) return 0;
  if (count > LUAI_MAXCSTACK || !lua_checkstack(vm, static_cast<int>(count))) {
    raise(vm, "too many results to unpack");
  }
  Meter::of(vm).charge(vm, static_cast<size_t>(count));
  for (int i = 0; i < count; ++i) lua_rawgeti(vm, 1, first + i);
  return static_cast<int>(count);
}

// As in Redis, pcall() gives the text of an error reply and not its table.
int base_pcall(lua_State* vm) {
  luaL_checkany(vm, 1);
  const bool succeeded = lua_pcall(vm, lua_gettop(vm) - 1, LUA_MULTRET, 0) == 0;
  if (!succeeded && lua_istable(vm, 1)) {
    push_field(vm, 1, "err");
    if (lua_isstring(vm, 2)) lua_replace(vm, 1);
    lua_settop(vm, 1);
  }
  luaL_checkstack(vm, 1, "too many results");
  lua_pushboolean(vm, succeeded);
  lua_insert(vm, 1);
  return lua_gettop(vm);
}

int return_compiled(lua_State* vm, std::string_view source, const char* name) {
  if (compile(vm, source, name)) return 1;
  lua_pushnil(vm);
  lua_insert(vm, -2);
  return 2;
}

int base_loadstring(lua_State* vm) {
  const std::string_view source = check_text(vm, 1);
  return return_compiled(vm, source, luaL_optstring(vm, 2, source.data()));
}

// The pieces are gathered first, so that no script runs in the middle of the parser.
int base_load(lua_State* vm) {
  const char* name = luaL_optstring(vm, 2, "=(load)");
  luaL_checktype(vm, 1, LUA_TFUNCTION);
  Buffer source(vm);
  while (source.text().size() <= kMaxSourceSize) {
    lua_pushvalue(vm, 1);
    const bool failed = lua_pcall(vm, 0, 1, 0) != 0;
    if (failed || !(lua_isnil(vm, -1) || lua_isstring(vm, -1))) {
      if (!failed) push_text(vm, "reader function must return a string");
      lua_pushnil(vm);
      lua_insert(vm, -2);
      return 2;
    }
    const std::string_view piece = to_text(vm, -1);
    if (piece.empty()) break;
    source.add(piece);
    lua_pop(vm, 1);
  }
  return return_compiled(vm, source.text(), name);
}

// All scripts share the collector, so the options that would stop or tune it have no effect.
int base_collectgarbage(lua_State* vm) {
  const std::string_view option = luaL_optstring(vm, 1, "collect");
  const bool tunes = option == "setpause" || option == "setstepmul";
  if (tunes || option == "stop" || option == "restart") {
    lua_pushinteger(vm, tunes ? LUAI_GCPAUSE : 0);
    return 1;
  }
  const int results = call_original(vm);
  Meter::of(vm).check(vm);
  return results;
}

}  // namespace

void push_base_library(lua_State* vm) {
  push_opened(vm, luaopen_base);
  for (const char* name : {"dofile", "loadfile", "print", "newproxy", "getfenv", "setfenv"}) {
    remove_field(vm, name);
  }
  wrap_function(vm, "rawset", write_unless_view);
  wrap_function(vm, "setmetatable", write_unless_view);
  wrap_function(vm, "rawget", read_through_view);
  wrap_function(vm, "next", read_through_view);
  wrap_function(vm, "getmetatable", base_getmetatable);
  wrap_function(vm, "collectgarbage", base_collectgarbage);
  set_function(vm, "unpack", base_unpack);
  set_function(vm, "pcall", base_pcall);
  set_function(vm, "loadstring", base_loadstring);
  set_function(vm, "load", base_load);
  lua_getfield(vm, -1, "next");
  lua_pushcclosure(vm, base_pairs, 1);
  lua_setfield(vm, -2, "pairs");
}

}  // namespace larder::lua
