#include "daemon/lua/read_only.hpp"

namespace larder::lua {
namespace {

constexpr const char* kReadOnlyError = "Attempt to modify a readonly table";

// Its address is the key of the real table in a view's metatable. No script can make that key.
char real_table_key;

int refuse_assignment(lua_State* vm) { raise(vm, kReadOnlyError); }

bool push_real_table(lua_State* vm, int index) {
  if (!lua_getmetatable(vm, index)) return false;
  lua_pushlightuserdata(vm, &real_table_key);
  lua_rawget(vm, -2);
  lua_remove(vm, -2);
  if (lua_istable(vm, -1)) return true;
  lua_pop(vm, 1);
  return false;
}

}  // namespace

void make_view(lua_State* vm) {
  const int real = lua_gettop(vm);
  lua_newtable(vm);
  lua_newtable(vm);
  lua_pushvalue(vm, real);
  lua_setfield(vm, -2, "__index");
  set_function(vm, "__newindex", refuse_assignment);
  lua_pushlightuserdata(vm, &real_table_key);
  lua_pushvalue(vm, real);
  lua_rawset(vm, -3);
  lua_setmetatable(vm, -2);
  lua_replace(vm, real);
}

bool is_view(lua_State* vm, int index) {
  if (!push_real_table(vm, index)) return false;
  lua_pop(vm, 1);
  return true;
}

void check_writable(lua_State* vm, int index) {
  if (!is_view(vm, index)) return;
  lua_pushstring(vm, kReadOnlyError);
  lua_error(vm);
}

void look_through_view(lua_State* vm, int index) {
  if (push_real_table(vm, index)) lua_replace(vm, index);
}

}  // namespace larder::lua
