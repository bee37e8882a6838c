#include "daemon/advise/recorded_trace.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "config/values.hpp"

namespace larder::advise {

using shm::AccessReport;

Result<> RecordedTraceBuilder::add_line(std::string_view line) {
  line = config::trim(line);
  if (line.empty()) return {};
  if (has_totals_) return Error{"follows the end of the recording; give one recording at a time"};
  if (!std::exchange(has_heading_, true)) {
    Result<access_log::Heading> heading = access_log::parse_heading(line);
    if (!heading) return heading.error();
    recording_.heading = std::move(*heading);
  } else if (line.starts_with(access_log::kTotalsStart)) {
    const Result<access_log::Totals> totals = access_log::parse_totals(line);
    if (!totals) return totals.error();
    recording_.totals = *totals;
    has_totals_ = true;
  } else {
    const Result<access_log::Access> access = access_log::parse_access(line);
    return access ? add_access(*access) : access.error();
  }
  return {};
}

Result<> RecordedTraceBuilder::add_access(const access_log::Access& access) {
  std::vector<Step>& steps = recording_.steps;
  if (!steps.empty() && access.time_us < steps.back().time_us) {
    return Error{"is earlier than the line before it; keep the lines in their order"};
  }
  const auto [place, is_new] =
      places_.try_emplace(static_cast<char>(access.database) + access.key, entries_.size());
  const uint32_t entry = place->second;
  if (is_new) {
    entries_.push_back({.key = access.key, .value_size = 0, .is_stored = false});
    entries_.back().database = static_cast<uint8_t>(access.database);
    awaits_fill_.push_back(false);
    held_ += kBytesPerEntry + 2 * access.key.size();
    recording_.held_before += access.kind == AccessReport::kHit;
  }
  if (access.kind == AccessReport::kHit || access.kind == AccessReport::kSet) {
    entries_[entry].is_stored = true;
    entries_[entry].value_size = std::max(entries_[entry].value_size, access.size);
  }
  recording_.reads += access.kind <= AccessReport::kMiss;
  recording_.misses += access.kind == AccessReport::kMiss;
  steps.push_back(
      {.time_us = access.time_us,
       .deadline = access.ttl_ms ? access.time_us / 1000 + *access.ttl_ms : shm::kNoDeadline,
       .entry = entry,
       .size = access.size,
       .kind = access.kind,
       .is_fill = access.kind == AccessReport::kSet && awaits_fill_[entry]});
  awaits_fill_[entry] = access.kind == AccessReport::kMiss;
  held_ += sizeof(Step);
  if (held_ <= memory_ && steps.size() <= kMaxRequests) return {};
  return Error{fmt::format("passes the limit of {} of memory; record fewer keys with --sample",
                           human_size(memory_))};
}

Result<Trace> RecordedTraceBuilder::finish() && {
  access_log::Totals& totals = recording_.totals;
  if (!has_totals_) {
    return Error{"it lacks its last line, so the recorder did not finish; record it again"};
  }
  if (totals.reports != recording_.steps.size()) {
    return Error{fmt::format("it has {} accesses, but its last line says {}; record it again",
                             recording_.steps.size(), totals.reports)};
  }
  if (recording_.reads == 0) {
    const std::string gaps = access_log::describe_gaps(totals);
    return Error{(totals.reads == 0
                      ? "no read was reported; record while the application is at work"
                      : "the sample is too small: it holds no read; record a larger share") +
                 (gaps.empty() ? "" : "\n" + gaps.substr(0, gaps.size() - 1))};
  }
  totals.reads = std::max(totals.reads, recording_.reads);
  return Trace{
      .entries = std::move(entries_), .has_sizes = true, .recording = std::move(recording_)};
}

}  // namespace larder::advise
