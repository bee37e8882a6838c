// A script's optional first line, such as "#!lua flags=no-writes".
#pragma once

#include <string_view>

#include "base/result.hpp"

namespace larder::lua {

struct Shebang {
  size_t size = 0;  // without its line feed, which is compiled so that line numbers stay right
  bool no_writes = false;
};

// An error is Redis's reply, with its code.
Result<Shebang> parse_shebang(std::string_view source);

}  // namespace larder::lua
