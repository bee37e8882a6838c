// What the replays found, as text and as a plot.
#pragma once

#include "daemon/advise/findings.hpp"

namespace larder::advise {

// Exact, and as a setting takes it: "64mb".
std::string as_setting(uint64_t bytes);

// "64mb allkeys-lru", or the size alone.
std::string describe(const Setting& setting);
// Whether the recommendation rests on figures that may be further off than is tolerated.
bool is_guess(const Findings& findings, const Recommendation& recommendation);

std::string describe(const Findings& findings, const Options& options);
std::string plot(const Findings& findings);

}  // namespace larder::advise
