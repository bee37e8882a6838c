// A key log or a recording, read into memory.
#pragma once

#include <cstdint>
#include <istream>
#include <string>
#include <vector>

#include "base/access_log.hpp"
#include "base/result.hpp"

namespace larder::advise {

enum class Format { kKeys, kSizes, kDetect };

inline constexpr size_t kMaxRequests = 2'000'000'000;
inline constexpr size_t kBytesPerEntry = 160;  // in a map and a list, besides the key's own

// One access, as a replay makes it. Its times are counted from the start of the trace.
struct Step {
  int64_t time_us = 0;
  int64_t deadline = shm::kNoDeadline;
  uint32_t entry = 0;
  uint32_t size = 0;
  shm::AccessReport::Kind kind = shm::AccessReport::kHit;
  // It is a set that followed a miss, so the application would not make it if the key were there.
  bool is_fill = false;
};

struct Recording {
  access_log::Heading heading;
  access_log::Totals totals;
  std::vector<Step> steps;
  // These three are of the sample alone.
  uint64_t reads = 0;
  uint64_t misses = 0;
  uint64_t held_before = 0;  // keys whose first access is a hit
};

struct Trace {
  struct Entry {
    std::string key;
    uint32_t value_size;  // the largest that the log gives
    uint8_t database = 0;
    bool is_stored = true;  // a recording also has keys that never get a value
  };

  uint64_t one_in() const { return recording ? recording->heading.one_in : 1; }

  std::vector<Entry> entries{};
  std::vector<uint32_t> requests{};  // places in `entries`; a recording has steps instead
  bool has_sizes = false;
  std::optional<Recording> recording{};
};

// `value_size` is for a log without sizes. A log that takes more than `memory` bytes is refused.
Result<Trace> read_trace(std::istream& input, Format format, uint32_t value_size, uint64_t memory);

}  // namespace larder::advise
