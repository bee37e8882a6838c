// How a starting daemon comes by its cache: from its predecessor if it can, and otherwise from
// disk.
#pragma once

#include <memory>

#include "config/settings.hpp"
#include "daemon/commands/engine.hpp"
#include "daemon/persist/persistence.hpp"
#include "daemon/server/control_file.hpp"
#include "daemon/server/segment_file.hpp"

namespace larder::server {

struct Cache {
  std::unique_ptr<SegmentFile> file;
  std::unique_ptr<commands::Engine> engine;
  persist::Origin origin = persist::Origin::kEmpty;
  uint64_t expired_on_load = 0;
  bool evicted_at_start = false;
};

// `settings.maxmemory` has been resolved to a size.
Result<Cache> take_over(const config::Settings& settings, ControlFile& control,
                        const store::Clock& clock, const persist::Files& files,
                        bool files_are_stale);

}  // namespace larder::server
