// How a starting daemon comes by its cache: from its predecessor if it can, and otherwise anew.
#pragma once

#include <memory>

#include "config/settings.hpp"
#include "daemon/commands/engine.hpp"
#include "daemon/server/control_file.hpp"
#include "daemon/server/segment_file.hpp"

namespace larder::server {

struct Cache {
  enum class Origin { kWarm, kEmpty };

  std::unique_ptr<SegmentFile> file;
  std::unique_ptr<commands::Engine> engine;
  Origin origin = Origin::kEmpty;
};

// `settings.maxmemory` has been resolved to a size.
Result<Cache> take_over(const config::Settings& settings, ControlFile& control,
                        const store::Clock& clock);

}  // namespace larder::server
