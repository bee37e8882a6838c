#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "daemon/advise/trace.hpp"

namespace larder::advise {

struct Options {
  bool help = false;
  std::string trace;
  std::string svg;              // empty: no plot
  std::vector<uint64_t> sizes;  // rising; empty: shares of what the trace needs
  uint32_t value_size = 1024;
  int64_t rate = 10'000;  // requests a second
  Format format = Format::kDetect;
};

inline constexpr std::string_view kHelp = R"(usage: larder-cli advise TRACE [OPTION]...

Replays a key log under each eviction policy at several sizes, and prints the miss ratios.
TRACE, or - for standard input, has one key a line. Either every line or none ends in the
value's size, after a comma, semicolon, tab or space.

  --sizes LIST         Values of maxmemory, such as 64mb,1gb; default: 1% to 100% of the need
  --value-size SIZE    For a log without sizes; default 1kb
  --format keys|sizes  Each whole line is a key, or ends in a size; default: as the first line
  --rate N             Requests a second, by which LFU counters decay; default 10000
  --svg FILE           Plot the miss ratios
  -h, --help           Print this
)";

Result<Options> parse_options(int argc, char** argv);

}  // namespace larder::advise
