// The text that `larder-cli record` writes and `larder-advise` reads: a heading, a line for each
// access, and the totals. docs/advice.md gives the format.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "shm/recording.hpp"

namespace larder::access_log {

inline constexpr std::string_view kHeadingStart = "#larder-recording ";
inline constexpr std::string_view kTotalsStart = "#end ";

struct Heading {
  uint64_t one_in = 1;            // of the keys
  std::optional<int> database{};  // or else all of them
  // The rest were in force there as the recording began.
  uint64_t maxmemory = 0;
  std::string policy{};
  uint64_t own_limits = 0;  // a bit for each database that has one
};

struct Access {
  int64_t time_us = 0;  // since the recording began
  shm::AccessReport::Kind kind = shm::AccessReport::kHit;
  int database = 0;
  uint32_t size = 0;  // for a swap, the other database
  std::optional<int64_t> ttl_ms{};
  std::string key{};
};

struct Totals {
  uint64_t elapsed_ms = 0;
  uint64_t reads = 0;  // of all keys, sampled or not
  uint64_t misses = 0;
  uint64_t hit_bytes = 0;
  uint64_t used_memory = 0;  // at its highest
  uint64_t reports = 0;      // the log's lines of accesses
  uint64_t lost = 0;
  uint64_t old_clients = 0;
  uint64_t unreported_reads = 0;  // which they made
  uint64_t garbled_clients = 0;
  uint64_t refused_clients = 0;  // since the daemon's counts were reset
  uint64_t cut_short = 0;        // 1 if the daemon did not see it through
};

// Each gives a whole line, with its end.
std::string format(const Heading& heading, int64_t started_unix_ms);
std::string format(const Access& access);
std::string format(const Totals& totals);

// An error continues "line N ".
Result<Heading> parse_heading(std::string_view line);
Result<Access> parse_access(std::string_view line);
Result<Totals> parse_totals(std::string_view line);

// Of the reports that were made, the share that was not lost.
double share_kept(const Totals& totals);
// A sentence, on a line of its own, for each way in which the log falls short of what happened.
std::string describe_gaps(const Totals& totals);

}  // namespace larder::access_log
