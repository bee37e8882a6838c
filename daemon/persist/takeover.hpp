// How a starting daemon gets its cache: from its predecessor's segment if it can, and otherwise
// from disk. If it is killed at any point of this, the next start finds the same keys.
#pragma once

#include <memory>

#include "config/settings.hpp"
#include "daemon/commands/engine.hpp"
#include "daemon/persist/environment.hpp"
#include "daemon/persist/files.hpp"

namespace larder::persist {

// Where the cache's keys came from at this start.
enum class Origin { kWarm, kDisk, kEmpty };

// How well the saved files match the cache.
enum class Match {
  kSame,
  kClose,  // they lack only a killed daemon's last moment, or the evictions of this start
  kStale,
};

struct Cache {
  // Recovers the segment, and says why if it does not hold together.
  Result<> start_engine(const config::Settings& settings, const store::Clock& clock);

  std::unique_ptr<Segment> segment;
  std::unique_ptr<commands::Engine> engine{};
  Origin origin = Origin::kEmpty;
  Files files{};
  Match match = Match::kStale;
  uint64_t expired_at_start = 0;
  uint64_t evicted_at_start = 0;
};

// An empty cache, which has yet to be installed.
Result<Cache> create_cache(const Environment& environment, const config::Settings& settings,
                           std::optional<uint64_t> hash_seed, uint64_t access_clock);

// `settings.maxmemory` has been resolved to a size.
Result<Cache> take_over(const Environment& environment, const config::Settings& settings);

}  // namespace larder::persist
