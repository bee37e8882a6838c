// Export and import. A path of "-" is standard output or input.
#pragma once

#include <chrono>
#include <string>

#include "base/redis_url.hpp"
#include "client/cli/command.hpp"
#include "client/cli/info.hpp"

namespace larder::cli {

// How long to wait for each answer. One batch may be a 64 MiB value that has to reach the journal.
inline constexpr std::chrono::seconds kTransferTimeout{60};

// A database with an upstream takes part only if -n names it: a write there reaches every host, and
// would put an old value back.
Outcome export_keys(const Context& context, const std::string& path, const Upstreams& upstreams);
Outcome import_keys(const Context& context, const std::string& path, const Upstreams& upstreams);

// Copies the keys that match the glob from a running server.
Outcome import_from_redis(const Context& context, const RedisUrl& url, const std::string& pattern,
                          const Upstreams& upstreams);

// Whether an import's keys take a transparent upstream's memory, so that maxmemory is no limit.
inline bool is_for_upstream(const Options& options, const Upstreams& upstreams) {
  return options.database && upstreams.transparent[*options.database];
}

inline std::string count_keys(uint64_t count) {
  return std::to_string(count) + (count == 1 ? " key" : " keys");
}

}  // namespace larder::cli
