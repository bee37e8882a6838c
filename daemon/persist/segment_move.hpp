// A live segment can neither shrink nor outgrow its mapping, so some changes of maxmemory call for
// a new one at the next start.
#pragma once

#include "daemon/persist/takeover.hpp"

namespace larder::persist {

bool needs_moving(const Cache& cache, const config::Settings& settings);

// Copies the keys to a new segment, which the caller must install. Keys that do not fit in
// maxmemory are evicted from the copy, so `old` is left as it was. Returns nothing if the policy
// cannot evict enough, or the tmpfs has no room.
std::optional<Cache> move_to_new_segment(const Environment& environment,
                                         const config::Settings& settings, const Cache& old);

}  // namespace larder::persist
