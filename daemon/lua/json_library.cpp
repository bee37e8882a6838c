// The functions of `cjson`. Each has the settings of its table as its upvalue.
#include <climits>
#include <new>

#include "daemon/lua/json.hpp"
#include "daemon/lua/libraries.hpp"
#include "daemon/lua/meter.hpp"

namespace larder::lua {
namespace {

// What a script sets holds only until it ends.
struct JsonSettingsOfRun {
  uint64_t run = 0;
  JsonSettings settings;
};

JsonSettings& json_settings(lua_State* vm) {
  auto& kept = *static_cast<JsonSettingsOfRun*>(lua_touserdata(vm, lua_upvalueindex(1)));
  const uint64_t run = Meter::of(vm).run_number();
  if (kept.run != run) kept = {run, {}};
  return kept.settings;
}

template <void (*convert)(lua_State*, const JsonSettings&)>
int json_convert(lua_State* vm) {
  luaL_argcheck(vm, lua_gettop(vm) == 1, 1, "expected 1 argument");
  convert(vm, json_settings(vm));
  return 1;
}

JsonSettings& start_configuring(lua_State* vm, int arguments) {
  luaL_argcheck(vm, lua_gettop(vm) <= arguments, arguments + 1, "found too many arguments");
  lua_settop(vm, arguments);
  return json_settings(vm);
}

// These take a setting from an argument unless that is nil, and push the setting.
void configure_integer(lua_State* vm, int argument, int& setting, int least, int most) {
  if (!lua_isnil(vm, argument)) {
    const int given = luaL_checkint(vm, argument);
    if (given < least || given > most) {
      luaL_argerror(vm, 1, lua_pushfstring(vm, "expected integer between %d and %d", least, most));
    }
    setting = given;
  }
  lua_pushinteger(vm, setting);
}

void configure_switch(lua_State* vm, int& setting, bool may_be_null = false) {
  const char* const names[] = {"off", "on", may_be_null ? "null" : nullptr, nullptr};
  if (lua_isboolean(vm, 1)) {
    setting = lua_toboolean(vm, 1);
  } else if (!lua_isnil(vm, 1)) {
    setting = luaL_checkoption(vm, 1, nullptr, names);
  }
  if (setting == JsonSettings::kInvalidNumbersAsNull) return push_text(vm, "null");
  lua_pushboolean(vm, setting);
}

template <int JsonSettings::*setting, int most>
int json_integer_setting(lua_State* vm) {
  configure_integer(vm, 1, start_configuring(vm, 1).*setting, 1, most);
  return 1;
}

template <int JsonSettings::*setting, bool may_be_null = false>
int json_switch_setting(lua_State* vm) {
  configure_switch(vm, start_configuring(vm, 1).*setting, may_be_null);
  return 1;
}

int json_encode_sparse_array(lua_State* vm) {
  JsonSettings& settings = start_configuring(vm, 3);
  configure_switch(vm, settings.sparse_as_object);
  configure_integer(vm, 2, settings.sparse_ratio, 0, INT_MAX);
  configure_integer(vm, 3, settings.sparse_safe_size, 0, INT_MAX);
  return 3;
}

int json_new(lua_State* vm) {
  push_json_library(vm);
  return 1;
}

constexpr luaL_Reg kJsonFunctions[] = {
    {"encode", json_convert<encode_json>},
    {"decode", json_convert<decode_json>},
    {"encode_sparse_array", json_encode_sparse_array},
    {"encode_max_depth", json_integer_setting<&JsonSettings::encode_max_depth, INT_MAX>},
    {"decode_max_depth", json_integer_setting<&JsonSettings::decode_max_depth, INT_MAX>},
    {"encode_number_precision", json_integer_setting<&JsonSettings::number_precision, 14>},
    {"encode_keep_buffer", json_switch_setting<&JsonSettings::keep_buffer>},
    {"encode_invalid_numbers", json_switch_setting<&JsonSettings::encode_invalid_numbers, true>},
    {"decode_invalid_numbers", json_switch_setting<&JsonSettings::decode_invalid_numbers>},
    {"new", json_new},
};

}  // namespace

void push_json_library(lua_State* vm) {
  lua_newtable(vm);
  new (lua_newuserdata(vm, sizeof(JsonSettingsOfRun))) JsonSettingsOfRun;
  for (const luaL_Reg& function : kJsonFunctions) {
    lua_pushvalue(vm, -1);
    lua_pushcclosure(vm, function.func, 1);
    lua_setfield(vm, -3, function.name);
  }
  lua_pop(vm, 1);
  lua_pushlightuserdata(vm, nullptr);
  lua_setfield(vm, -2, "null");
  push_text(vm, "cjson");
  lua_setfield(vm, -2, "_NAME");
  push_text(vm, "2.1.0");
  lua_setfield(vm, -2, "_VERSION");
}

}  // namespace larder::lua
