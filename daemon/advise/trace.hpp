// A key log, read into memory.
#pragma once

#include <cstdint>
#include <istream>
#include <string>
#include <vector>

#include "base/result.hpp"

namespace larder::advise {

enum class Format { kKeys, kSizes, kDetect };

struct Trace {
  struct Entry {
    std::string key;
    uint32_t value_size;  // the largest that the log gives
  };

  std::vector<Entry> entries;
  std::vector<uint32_t> requests;  // places in `entries`
  bool has_sizes = false;
};

// `value_size` is for a log without sizes. A log that takes more than `memory` bytes is refused.
Result<Trace> read_trace(std::istream& input, Format format, uint32_t value_size, uint64_t memory);

}  // namespace larder::advise
