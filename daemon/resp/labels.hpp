// The names that a client gives to itself and to its library.
#pragma once

#include "daemon/commands/call.hpp"

namespace larder::resp {

// Each of these replies with the error if it returns false.
bool set_label(commands::Call& call, std::string& label, std::string_view text,
               std::string_view subject);
bool rename_client(commands::Call& call, std::string_view text);

}  // namespace larder::resp
