// Turns the lines of a recording into the steps of a replay.
#pragma once

#include "base/string_map.hpp"
#include "daemon/advise/trace.hpp"

namespace larder::advise {

class RecordedTraceBuilder {
 public:
  // A log that takes more than `memory` bytes is refused.
  explicit RecordedTraceBuilder(uint64_t memory) : memory_(memory) {}

  // The first is the heading. An error continues "line N ".
  Result<> add_line(std::string_view line);
  Result<Trace> finish() &&;

 private:
  Result<> add_access(const access_log::Access& access);

  const uint64_t memory_;
  uint64_t held_ = 0;
  bool has_heading_ = false;
  bool has_totals_ = false;
  StringMap<uint32_t> places_;     // by the database's byte and the key
  std::vector<bool> awaits_fill_;  // by entry: its last access was a miss
  std::vector<Trace::Entry> entries_;
  Recording recording_;
};

}  // namespace larder::advise
