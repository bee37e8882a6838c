#include "daemon/lua/libraries.hpp"
#include "daemon/lua/meter.hpp"

namespace larder::lua {
namespace {

int coroutine_create(lua_State* vm) {
  call_original(vm);
  Meter::watch(lua_tothread(vm, -1));
  return 1;
}

int coroutine_resume(lua_State* vm) {
  if (lua_State* coroutine = lua_tothread(vm, 1)) {
    Meter::of(vm).grow_stack(coroutine, lua_gettop(vm));
  }
  return call_original(vm);
}

// What coroutine.wrap() returns. Its upvalues are Lua's own resume() and the coroutine.
int resume_wrapped(lua_State* vm) {
  lua_pushvalue(vm, lua_upvalueindex(2));
  lua_insert(vm, 1);
  const int results = coroutine_resume(vm);
  if (lua_toboolean(vm, -results)) return results - 1;
  if (lua_isstring(vm, -1)) {
    luaL_where(vm, 1);
    lua_insert(vm, -2);
    lua_concat(vm, 2);
  }
  return lua_error(vm);
}

// Its upvalues are Lua's own create() and resume().
int coroutine_wrap(lua_State* vm) {
  coroutine_create(vm);
  lua_pushvalue(vm, lua_upvalueindex(2));
  lua_insert(vm, -2);
  lua_pushcclosure(vm, resume_wrapped, 2);
  return 1;
}

}  // namespace

void push_coroutine_library(lua_State* vm) {
  lua_getglobal(vm, "coroutine");
  lua_getfield(vm, -1, "create");
  lua_getfield(vm, -2, "resume");
  lua_pushcclosure(vm, coroutine_wrap, 2);
  lua_setfield(vm, -2, "wrap");
  wrap_function(vm, "create", coroutine_create);
  wrap_function(vm, "resume", coroutine_resume);
}

}  // namespace larder::lua
