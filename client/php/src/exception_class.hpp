// Larder\Exception.
#pragma once

#include "zend.hpp"

namespace larder_php {

void register_exception_class();

void throw_failure(larder_status status, const char* message);
// Throws the library's last error if the status is a failure. Gives whether the status is OK.
bool ok_or_throw(larder_status status);
// One that is given as a value, and not thrown.
void make_exception(larder_status status, std::string_view message, zval* exception);

}  // namespace larder_php
