#pragma once

#include "daemon/commands/commands.hpp"
#include "tests/simulation/model.hpp"
#include "tests/simulation/random.hpp"

namespace larder::simulation {

// A write of any kind. It may be run again, if it is unfinished.
std::function<commands::Reply()> random_request(Random& random, commands::Commands& commands);

}  // namespace larder::simulation
