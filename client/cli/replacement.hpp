#pragma once

#include <cstdio>
#include <functional>
#include <string>

#include "client/cli/exit_code.hpp"

namespace larder::cli {

// Has `write` fill a draft beside `path`, and renames the draft to `path` once it is complete and
// on disk. The draft is removed on failure, and by a signal that ends the program. If there was no
// file before, only its owner can read the new one.
Outcome replace_file(const std::string& path, const std::function<Outcome(std::FILE*)>& write);

// Whether a file takes the place of `path`. Standard output (-), a pipe or a device is written to.
bool is_replaced(const std::string& path);
// Has `write` fill whichever of those `path` names.
Outcome write_output(const std::string& path, const std::function<Outcome(std::FILE*)>& write);

// With the cause in errno.
Outcome cannot_write(const std::string& name);

}  // namespace larder::cli
