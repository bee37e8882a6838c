#pragma once

#include "tests/support/daemon.hpp"

namespace larder::test {

// Every key of the database holds a collection. Tries each call for strings on them, which must
// give no value and change nothing, and returns how many there are.
int check_collections(const Handle& client);

}  // namespace larder::test
