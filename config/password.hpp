// What may be a password, wherever it is given. No message from here repeats one.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace larder::config {

// The longest word that Redis, or Larder, takes from a client that has not yet logged in.
inline constexpr size_t kMaxPasswordSize = size_t{16} << 10;

// Refuses a password that is too long, or that is nothing but a variable, such as ${NAME}
// or $NAME. `file_key` is the setting that reads the same password from a file. The error
// is as in values.hpp.
Result<> check_typed_password(std::string_view password, std::string_view file_key);

// Logs a warning about `subject` if a part of the password may have been meant as a variable. Such
// a password is not refused, because real ones look the same: "$ecret".
void warn_of_variable(std::string_view subject, std::string_view password,
                      std::string_view file_key);

// Whether text that could not be understood should be kept out of the message that says so.
bool may_hold_password(std::string_view text);

// The one line of the file, whatever it looks like. `file_key` is the setting that named the file.
Result<std::string> read_password_file(std::string_view file_key, const std::string& path);

}  // namespace larder::config
