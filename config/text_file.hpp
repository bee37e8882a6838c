#pragma once

#include <cstddef>
#include <string>

#include "base/result.hpp"

namespace larder::config {

inline constexpr size_t kMaxFileSize = size_t{1} << 20;

// Without any byte order mark. An error gives only the cause: "it is not a regular file".
Result<std::string> read_text_file(const std::string& path);

}  // namespace larder::config
