// session.save_handler = larder
#pragma once

#include <string_view>

namespace larder_php {

// It comes before larder.prefix, so that clearing a pool's cache logs nobody out.
inline constexpr std::string_view kSessionKeyPrefix = "php-session:";

void register_session_handler();
// Frees the lock of a session that is still open.
void close_session_store();

}  // namespace larder_php
