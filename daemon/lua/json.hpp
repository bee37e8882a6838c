// JSON as Redis's `cjson` reads and writes it. Debian's build of that library allocates outside
// Lua's heap, ends the process when that fails, and cannot be interrupted, so it is not used.
#pragma once

#include "daemon/lua/api.hpp"

namespace larder::lua {

// The defaults are those of `cjson`. A switch is 0 or 1.
struct JsonSettings {
  // Deeper values are refused whatever a script sets, since each level takes some of the C stack.
  static constexpr int kMaxDepth = 2000;
  static constexpr int kInvalidNumbersAsNull = 2;

  int sparse_as_object = 0;
  int sparse_ratio = 2;
  int sparse_safe_size = 10;
  int encode_max_depth = 1000;
  int decode_max_depth = 1000;
  int number_precision = 14;
  int keep_buffer = 1;  // has no effect
  int encode_invalid_numbers = 0;
  int decode_invalid_numbers = 1;
};

// Each converts the first value of the stack, and pushes the result or raises an error.
void encode_json(lua_State* vm, const JsonSettings& settings);
void decode_json(lua_State* vm, const JsonSettings& settings);

}  // namespace larder::lua
