#pragma once

#include <cstddef>
#include <string_view>

namespace larder {

// Matching costs at most the pattern's length times the text's, so patterns have a limit.
inline constexpr size_t kMaxPatternSize = 1024;

// Redis's patterns over binary strings: * ? [a-c] [^a] and backslash. Never recurses.
bool glob_match(std::string_view pattern, std::string_view text);

}  // namespace larder
