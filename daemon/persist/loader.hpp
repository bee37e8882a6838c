#pragma once

#include "daemon/commands/engine.hpp"
#include "daemon/persist/environment.hpp"
#include "daemon/persist/files.hpp"

namespace larder::persist {

struct Loaded {
  uint64_t expired = 0;
  uint64_t evicted = 0;
};

// Fills an empty cache with the keys that are alive at the end of the files. If they are more than
// maxmemory, it evicts by policy. What the policy may not evict is loaded past maxmemory.
Result<Loaded> load(const Environment& environment, const std::string& dir, const Files& files,
                    commands::Engine& engine);

}  // namespace larder::persist
