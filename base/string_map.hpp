#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

namespace larder {

struct StringHash : std::hash<std::string_view> {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)
};

// Owns its keys, and finds one by a view without copying it.
template <class Value>
using StringMap = std::unordered_map<std::string, Value, StringHash, std::equal_to<>>;

}  // namespace larder
