#pragma once

#include <string>

namespace larder::test {

// Makes every kind of call on an empty daemon, and throws at the first wrong result.
void check_operations(const std::string& socket);

}  // namespace larder::test
