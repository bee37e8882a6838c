#pragma once

#include "daemon/lua/api.hpp"

namespace larder::lua {

inline constexpr size_t kMaxSourceSize = size_t{16} << 20;

// Compiles text, and never bytecode, within the limits of the run. It pushes the function and
// returns true, or pushes the error and returns false.
bool compile(lua_State* vm, std::string_view source, const char* name);

}  // namespace larder::lua
