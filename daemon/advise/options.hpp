#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/settings.hpp"
#include "daemon/advise/trace.hpp"

namespace larder::advise {

struct Options {
  bool help = false;
  bool only_checks = false;
  std::string trace;
  std::string svg;              // empty: no plot
  std::vector<uint64_t> sizes;  // rising; empty: shares of what the trace needs
  uint32_t value_size = 1024;
  int64_t rate = 10'000;  // requests a second
  Format format = Format::kDetect;
  // The present setting, in place of the one that a recording names.
  std::optional<uint64_t> maxmemory;
  std::optional<config::Policy> policy;
};

inline constexpr std::string_view kHelp = R"(usage: larder-cli advise TRACE [OPTION]...
       larder-cli advise --live TIME [--sample 1/N] [OPTION]...

Replays a key log under each eviction policy at several sizes, and prints the miss ratios.
TRACE, or - for standard input, is from larder-cli record, or has one key a line. Then either
every line or none ends in the value's size, after a comma, semicolon, tab or space.

  --live TIME              Record the daemon's traffic for this long, such as 60s, and replay that
  --sample 1/N             With --live: record one key in N; default: all
  --sizes LIST             Values of maxmemory, such as 64mb,1gb; default: 1% to 100% of the need
  --maxmemory SIZE         The present size, to compare and to mark; default: the recording's
  --maxmemory-policy NAME  The present policy, likewise
  --svg FILE               Plot the miss ratios
  --value-size SIZE        For a log without sizes; default 1kb
  --format keys|sizes      Each whole line is a key, or ends in a size; default: as the first line
  --rate N                 Requests a second in a log without times, for LFU; default 10000
  --check                  Check the options, and read nothing
  -h, --help               Print this
)";

Result<config::Policy> parse_policy(std::string_view name);
Result<Options> parse_options(int argc, char** argv);

}  // namespace larder::advise
