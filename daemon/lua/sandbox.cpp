#include "daemon/lua/sandbox.hpp"

#include <utility>

#include "daemon/lua/libraries.hpp"
#include "daemon/lua/read_only.hpp"

namespace larder::lua {
namespace {

constexpr std::pair<const char*, void (*)(lua_State*)> kLibraries[] = {
    {"coroutine", push_coroutine_library},
    {"string", push_string_library},
    {"table", push_table_library},
    {"math", push_math_library},
    {"bit", push_bit_library},
    {"cjson", push_json_library}};

int refuse_unknown_global(lua_State* vm) {
  if (!lua_isstring(vm, 2)) {
    raise(vm, "Second argument to luaProtectedTableError must be a string or number");
  }
  const std::string_view name = to_text(vm, 2);
  if (name == "cmsgpack" || name == "struct") {
    raise(vm, "Larder's scripts do not have the library '%s'; use cjson or string instead",
          name.data());
  }
  raise(vm, "Script attempted to access nonexistent global variable '%s'", name.data());
}

// Strings find their methods through a metatable that all of them share. getmetatable() gives a
// view of a copy.
void protect_string_metatable(lua_State* vm, int globals) {
  push_text(vm, "");
  lua_getmetatable(vm, -1);
  lua_newtable(vm);
  lua_getfield(vm, globals, "string");
  lua_setfield(vm, -2, "__index");
  make_view(vm);
  lua_setfield(vm, -2, "__metatable");
  lua_pop(vm, 2);
}

}  // namespace

void open_sandbox(lua_State* vm, RedisLibrary& redis) {
  push_base_library(vm);
  const int globals = lua_gettop(vm);
  for (const auto& [name, push_library] : kLibraries) {
    push_library(vm);
    make_view(vm);
    lua_setfield(vm, globals, name);
  }
  redis.push(vm);
  make_view(vm);
  lua_pushvalue(vm, -1);
  lua_setfield(vm, globals, "redis");
  lua_setfield(vm, globals, "server");
  protect_string_metatable(vm, globals);

  lua_newtable(vm);
  set_function(vm, "__index", refuse_unknown_global);
  lua_setmetatable(vm, globals);
  lua_pushvalue(vm, globals);
  make_view(vm);
  lua_pushvalue(vm, -1);
  lua_setfield(vm, globals, "_G");
  lua_replace(vm, LUA_GLOBALSINDEX);
}

}  // namespace larder::lua
