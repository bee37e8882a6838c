// PHP's values as bytes, for the APCu functions. docs/php.md has the format, which is stored data
// and so may only grow.
#pragma once

#include <optional>

#include "bytes.hpp"

namespace larder_php {

// Null after a warning or an exception. It may run the program's __serialize() or __sleep().
String encode(zval* value);

// These two are false if the bytes are no value, or the program's __unserialize() or __wakeup()
// has thrown. `value` is then left undefined. A NUL must follow the bytes.
bool decode(std::string_view bytes, zval* value);
bool decode(Read& read, zval* value);

// Only the text that a counter would have: no plus sign, space or leading zero.
std::optional<int64_t> integer_in(std::string_view bytes);

}  // namespace larder_php
