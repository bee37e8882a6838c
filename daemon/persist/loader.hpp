#pragma once

#include "daemon/commands/engine.hpp"
#include "daemon/persist/files.hpp"

namespace larder::persist {

struct Loaded {
  uint64_t expired = 0;
  uint64_t evicted = 0;
};

// Fills an empty cache from the snapshot and the journals, evicting by its policy. What the policy
// may not evict is loaded past maxmemory rather than dropped. Calls `on_progress` now and then.
Result<Loaded> load(const std::string& dir, const Files& files, commands::Engine& engine,
                    const std::function<void()>& on_progress);

}  // namespace larder::persist
