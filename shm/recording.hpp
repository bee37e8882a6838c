// How readers report their accesses while `larder-cli record` runs; see docs/advice.md.
//
// Each reader slot has a queue of reports beside its queue of touches. The two are kept apart so
// that a flood of reports can take no room from the touches, on which eviction depends.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <boost/lockfree/spsc_queue.hpp>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include "shm/collection.hpp"

namespace larder::shm {

// Which keys a recording covers, in the one word Header::recording. That word is negative during a
// recording, and zero at all other times.
struct KeySample {
  static constexpr uint32_t kMaxOneIn = 1'000'000;
  static constexpr int kSaltBits = 27;

  static KeySample from(int64_t word) { return std::bit_cast<KeySample>(word); }
  int64_t word() const { return std::bit_cast<int64_t>(*this); }

  bool covers(int database) const { return (databases >> database & 1) != 0; }
  // The choice depends on the key alone, so a key's accesses are reported either all or not at all.
  bool holds(uint64_t hash) const {
    const uint64_t mixed = hash * (2 * uint64_t{salt} + 1) * 0x9e37'79b9'7f4a'7c15;
    return (mixed >> 32) * one_in < uint64_t{1} << 32;
  }

  uint64_t one_in : 20 = 0;
  uint64_t salt : kSaltBits = 0;        // so that each recording draws other keys
  uint64_t databases : kDatabases = 0;  // a bit for each
  uint64_t is_on : 1 = 0;
};

// The key's bytes follow it, padded to whole words.
struct AccessReport {
  // Clients report only the first two.
  enum Kind : uint8_t { kHit, kMiss, kSet, kExpire, kDelete, kFlush, kSwap };

  int64_t time_us = 0;  // of CLOCK_MONOTONIC, which puts the reports of all clients in one order
  int64_t deadline = kNoDeadline;
  uint32_t size = 0;  // see reported_size(); for kSwap, the other database
  uint16_t key_size = 0;
  uint8_t database = 0;
  Kind kind = kHit;
};
static_assert(sizeof(AccessReport) == 24);

// The bytes that a key's value takes: for a large collection, those of all its parts.
inline uint32_t reported_size(const ItemView& item) {
  const uint64_t parts = is_large(item) ? roots_of(item).charge : 0;
  return static_cast<uint32_t>(std::min<uint64_t>(item.value_size() + parts, kMaxValueSize));
}

inline constexpr size_t kMaxReportedKeySize = 256;

constexpr size_t report_words(size_t key_size) {
  return (sizeof(AccessReport) + key_size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
}

// A report with its key, as it goes into a queue.
class PackedReport {
 public:
  // A key that is too long keeps its start, and ends in "..." and its hash, which tells it from
  // others. The bytes that it loses are added to the size of its value.
  PackedReport(AccessReport report, std::string_view key, uint64_t hash) {
    report.key_size = static_cast<uint16_t>(std::min(key.size(), kMaxReportedKeySize));
    size_ = report_words(report.key_size);
    words_[size_ - 1] = 0;
    char* const name = reinterpret_cast<char*>(words_.data()) + sizeof report;
    key.copy(name, report.key_size);
    if (key.size() > kMaxReportedKeySize) {
      char* end = name + kMaxReportedKeySize;
      for (int digit = 0; digit < 12; ++digit, hash >>= 4) *--end = "0123456789abcdef"[hash & 15];
      std::fill_n(end - 3, 3, '.');
      report.size = std::min(report.size + key.size() - kMaxReportedKeySize, kMaxValueSize);
    }
    std::memcpy(words_.data(), &report, sizeof report);
  }

  std::span<const uint64_t> words() const { return {words_.data(), size_}; }

 private:
  std::array<uint64_t, report_words(kMaxReportedKeySize)> words_;
  size_t size_;
};

struct UnpackedReport {
  AccessReport report;
  std::string_view key;
};

// Takes the first report off `bytes`. Nothing if it is cut short, or has a field out of range.
inline std::optional<UnpackedReport> take_report(std::string_view& bytes) {
  AccessReport report;
  if (bytes.size() < sizeof report) return std::nullopt;
  std::memcpy(&report, bytes.data(), sizeof report);
  const size_t size = report_words(report.key_size) * sizeof(uint64_t);
  if (size > bytes.size() || report.key_size > kMaxReportedKeySize || report.size > kMaxValueSize ||
      report.database >= kDatabases || report.kind > AccessReport::kSwap) {
    return std::nullopt;
  }
  const std::string_view key = bytes.substr(sizeof report, report.key_size);
  bytes.remove_prefix(size);
  return UnpackedReport{report, key};
}

// As the time of a kGet or a kGetMany, which have no other use for it: the call has read this key
// before, and is looking whether its value has been computed. Such a read is not reported to a
// recording, and is not counted as another miss.
inline constexpr int64_t kReread = -1;

// About 10,000 reports of short keys. A report is pushed whole or not at all.
inline constexpr size_t kReportWords = 65535;
using ReportQueue = boost::lockfree::spsc_queue<uint64_t, boost::lockfree::capacity<kReportWords>>;

// One thread writes all of this, but for the queue's read index. The counts only ever rise.
struct RecordingSlot {
  alignas(128) std::atomic<uint64_t> reads;  // in the recorded databases, sampled or not
  std::atomic<uint64_t> misses;              // of those
  std::atomic<uint64_t> hit_bytes;           // the sizes of the others, added up
  std::atomic<uint64_t> lost;                // reports for which the queue had no room
  alignas(128) ReportQueue reports;
};

}  // namespace larder::shm
