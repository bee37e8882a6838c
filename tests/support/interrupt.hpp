// Turns Ctrl-C into an exception, so that destructors stop the servers and remove their files.
#pragma once

#include <functional>

namespace larder::test {

// Runs a program's `body` and gives its exit status: 1 after printing an exception, or 128 plus the
// signal that interrupted it.
int run_interruptible(const std::function<int()>& body);

// Throws once SIGINT, SIGTERM, SIGHUP or SIGPIPE has come. Long loops call it.
void throw_if_interrupted();

}  // namespace larder::test
