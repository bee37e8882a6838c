// An entry as one line of JSON: the format of export and import, which docs/moving-data.md has.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "client/cli/entry.hpp"

namespace larder::cli {

// Room for the largest key and value with every byte escaped as \u0001, and for the members
// that may come before such a value in a part.
inline constexpr size_t kMaxLineSize = size_t{400} << 20;

std::string to_base64(std::string_view bytes);
// Empty unless the bytes are text: UTF-8 without a NUL.
std::optional<std::string> to_json_string(std::string_view bytes);

// With its newline.
std::string format_line(const Entry& entry);

// Empty for a blank line. A TTL counts from `now_ms`.
Result<std::optional<Entry>> parse_line(std::string_view line, int64_t now_ms);

}  // namespace larder::cli
