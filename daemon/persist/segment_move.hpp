// A live segment can neither shrink nor outgrow its mapping, so some changes of maxmemory call for
// a new one at the next start.
#pragma once

#include "daemon/persist/takeover.hpp"

namespace larder::persist {

bool needs_moving(const Cache& cache, const config::Settings& settings);

// A copy of the keys that has yet to be installed. What maxmemory has no room for is evicted from
// the copy, so `old` is left as it was. Nothing if the policy or the tmpfs does not allow it.
std::optional<Cache> move_to_new_segment(const Environment& environment,
                                         const config::Settings& settings, const Cache& old);

}  // namespace larder::persist
