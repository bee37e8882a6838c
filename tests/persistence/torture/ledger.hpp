// What the torture's processes have been told about their writes, and so what a read may return.
// It lies in memory that they all inherit. Each entry has one writer, who updates it in an order
// that keeps it true whenever that writer is killed.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "tests/support/daemon.hpp"

namespace larder::test {

using Count = std::atomic<uint64_t>;

struct KeyRange {
  size_t first;
  size_t count;
  size_t max_value_size;

  constexpr size_t end() const { return first + count; }
};
inline constexpr KeyRange kAcknowledgedKeys{0, 400, 600};
inline constexpr KeyRange kPostedKeys{kAcknowledgedKeys.end(), 100, 6000};
inline constexpr KeyRange kBatchKeys{kPostedKeys.end(), 24, 6000};
inline constexpr KeyRange kLargeKeys{kBatchKeys.end(), 3, 300'000};
// These are the fields of one hash, which is larger than a snapshot's frame.
inline constexpr KeyRange kFields{kLargeKeys.end(), 300, 12'000};
inline constexpr std::string_view kHashKey = "hash";
inline constexpr size_t kKeys = kFields.end();
inline constexpr size_t kCounters = 2;

// Every set or delete of a key takes the next version. Version 0 is its absence at the start.
struct KeyEntry {
  Count issued;
  Count acknowledged;
  Count last_delete;  // that was not refused
  Count last_refused;
};

struct CounterEntry {
  Count at_least;
  Count at_most;
};

enum class Fault { kTorn, kStale, kLost, kDoubled, kRefusedButApplied, kWrongStatus };
inline constexpr std::array kFaultNames = {
    "torn", "stale", "lost", "doubled", "applied though refused", "wrong statuses"};

struct Ledger {
  static std::string key_name(size_t key);
  static std::string counter_name(size_t counter);

  // These read, and report what cannot be right. They return false, or nothing, without an answer.
  // The version is 0 if the key is absent.
  std::optional<uint64_t> check_key(const Handle& client, size_t key);
  bool check_counter(const Handle& client, size_t counter);
  // Only while no batch is on its way.
  void check_batch_is_whole(const Handle& client);

  // A write that was read but never acknowledged may go with the segment. So two observations can
  // be compared only if this holds for the `era` from before the first.
  bool same_segment_since(uint64_t then) const { return then % 2 == 0 && era == then; }

  void report(Fault fault, const std::string& detail);
  bool has_faults() const;

  std::array<KeyEntry, kKeys> keys;
  std::array<CounterEntry, kCounters> counters;
  Count era;  // odd from the removal of a segment until its successor serves
  std::atomic<bool> finished;

  Count reads;
  Count acknowledged;
  Count unknown;
  Count refused;
  std::array<Count, kFaultNames.size()> faults;
};

}  // namespace larder::test
