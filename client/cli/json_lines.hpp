// One key as one line of JSON: the format of export and import, which docs/cli.md describes.
#pragma once

#include <larder/larder.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace larder::cli {

// Room for the largest key and value with every byte escaped as \u0001.
inline constexpr size_t kMaxLineSize = size_t{400} << 20;

struct Entry {
  std::optional<int> database;
  std::string key;
  std::string value;
  int64_t deadline_ms = LARDER_NO_TTL;
};

std::string to_base64(std::string_view bytes);
// Empty unless the bytes are text: UTF-8 without a NUL.
std::optional<std::string> to_json_string(std::string_view bytes);

// With its newline.
std::string format_line(int database, std::string_view key, std::string_view value,
                        int64_t deadline_ms);

// Empty for a blank line. A TTL counts from `now_ms`.
Result<std::optional<Entry>> parse_line(std::string_view line, int64_t now_ms);

}  // namespace larder::cli
