// The library's messages, as PHP's users should see them.
#pragma once

#include "zend.hpp"

namespace larder_php {

// PHP-FPM clears its workers' environment, so the variable that the library suggests is of no use.
inline String in_php_terms(std::string_view message) {
  return String(php_str_to_str(message.data(), message.size(), ZEND_STRL("LARDER_SOCKET"),
                               ZEND_STRL("larder.socket")));
}

// The program's error handler may run, and may call the extension.
inline void warn(std::string_view message) {
  php_error_docref(nullptr, E_WARNING, "Larder: %s", in_php_terms(message)->val);
}

}  // namespace larder_php
