#pragma once

#include <string>
#include <string_view>

namespace larder_php {

// A Redis glob for the keys that are `prefix`, taken literally, followed by a match of `pattern`.
inline std::string pattern_under(std::string_view prefix, std::string_view pattern = "*") {
  std::string whole;
  for (const char byte : prefix) {
    if (std::string_view("*?[]\\").find(byte) != std::string_view::npos) whole += '\\';
    whole += byte;
  }
  return whole.append(pattern);
}

}  // namespace larder_php
