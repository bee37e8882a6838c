// `math` and `bit`.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <new>

#include "daemon/lua/libraries.hpp"
#include "daemon/lua/meter.hpp"

extern "C" {
#include <lua-bitop.h>
}

namespace larder::lua {
namespace {

// Scripts share one sequence of numbers, as in Redis. A script that sets a seed gets the numbers
// that Redis gives for that seed, and leaves the shared sequence alone.
struct RandomNumbers {
  using Sequence = std::array<unsigned short, 3>;

  static RandomNumbers& of(lua_State* vm) {
    return *static_cast<RandomNumbers*>(lua_touserdata(vm, lua_upvalueindex(1)));
  }
  // The state that srand48() would make.
  static Sequence starting_at(uint32_t seed) {
    return {0x330e, static_cast<unsigned short>(seed), static_cast<unsigned short>(seed >> 16)};
  }

  Sequence shared;
  Sequence seeded{};
  uint64_t seeded_in_run = 0;
};

int math_random(lua_State* vm) {
  RandomNumbers& numbers = RandomNumbers::of(vm);
  auto& sequence =
      numbers.seeded_in_run == Meter::of(vm).run_number() ? numbers.seeded : numbers.shared;
  const double fraction = static_cast<double>(nrand48(sequence.data()) % INT32_MAX) / INT32_MAX;
  const int arguments = lua_gettop(vm);
  if (arguments > 2) raise(vm, "wrong number of arguments");
  if (arguments == 0) {
    lua_pushnumber(vm, fraction);
    return 1;
  }
  const double low = arguments == 2 ? luaL_checkint(vm, 1) : 1;
  const double high = luaL_checkint(vm, arguments);
  luaL_argcheck(vm, low <= high, arguments, "interval is empty");
  lua_pushnumber(vm, std::floor(fraction * (high - low + 1)) + low);
  return 1;
}

int math_randomseed(lua_State* vm) {
  RandomNumbers& numbers = RandomNumbers::of(vm);
  numbers.seeded = RandomNumbers::starting_at(static_cast<uint32_t>(luaL_checkint(vm, 1)));
  numbers.seeded_in_run = Meter::of(vm).run_number();
  return 0;
}

// The library's tohex() writes outside its buffer if the width is INT_MIN, so this clamps the
// width. The upvalues are the library's own tohex() and tobit().
int bit_tohex(lua_State* vm) {
  if (lua_isnumber(vm, 2)) {
    lua_pushvalue(vm, lua_upvalueindex(2));
    lua_pushvalue(vm, 2);
    lua_call(vm, 1, 1);
    lua_pushnumber(vm, std::max(lua_tonumber(vm, -1), -8.0));
    lua_replace(vm, 2);
  }
  return call_original(vm);
}

}  // namespace

// The original function cannot be stopped between converting its arguments. So each long
// string is first converted here, where the time limit applies. The original then takes no
// longer than that trial did.
int with_timed_conversions(lua_State* vm) {
  constexpr size_t kShortString = 64;
  for (int i = lua_gettop(vm); i > 0; --i) {
    if (lua_type(vm, i) != LUA_TSTRING || lua_objlen(vm, i) <= kShortString) continue;
    lua_isnumber(vm, i);
    Meter::of(vm).charge_bytes(vm, lua_objlen(vm, i));
  }
  return call_original(vm);
}

void push_math_library(lua_State* vm) {
  push_opened(vm, luaopen_math);
  for (const char* name : {"max", "min"}) wrap_function(vm, name, with_timed_conversions);
  const auto seed = static_cast<uint32_t>(Meter::of(vm).clock().unix_ms());
  new (lua_newuserdata(vm, sizeof(RandomNumbers))) RandomNumbers{RandomNumbers::starting_at(seed)};
  lua_pushvalue(vm, -1);
  lua_pushcclosure(vm, math_random, 1);
  lua_setfield(vm, -3, "random");
  lua_pushcclosure(vm, math_randomseed, 1);
  lua_setfield(vm, -2, "randomseed");
}

void push_bit_library(lua_State* vm) {
  push_opened(vm, luaopen_bit);
  for (const char* name : {"band", "bor", "bxor"}) wrap_function(vm, name, with_timed_conversions);
  lua_getfield(vm, -1, "tohex");
  lua_getfield(vm, -2, "tobit");
  lua_pushcclosure(vm, bit_tohex, 2);
  lua_setfield(vm, -2, "tohex");
}

}  // namespace larder::lua
