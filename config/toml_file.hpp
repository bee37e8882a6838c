#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "config/settings.hpp"
#include "config/text_file.hpp"

namespace larder::config {

// The settings that a file names, each with its value in printed form: "1gb" equals "1024 MiB".
using FileValues = std::map<std::string_view, std::string>;

// Assigns the file's keys to `settings`, or reports its first mistake as "FILE:LINE: cause".
Result<FileValues> apply_toml_file(const std::string& path, Settings& settings);

}  // namespace larder::config
