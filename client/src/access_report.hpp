// The reader's part in a recording. Like the read itself, it never waits, calls
// the kernel or allocates.
#pragma once

#include <chrono>

#include "shm/control.hpp"
#include "shm/recording.hpp"

namespace larder::client {

inline void add_one(std::atomic<uint64_t>& own_counter) {
  own_counter.store(own_counter.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

// Counts a read, and reports it if its key is in the sample. `report` lacks only its time.
[[gnu::noinline]] inline void report_access(const shm::Header& segment, shm::RecordingSlot& slot,
                                            shm::AccessReport report, std::string_view key,
                                            uint64_t hash) {
  const auto sample = shm::KeySample::from(segment.recording.load(std::memory_order_relaxed));
  // A daemon that is killed leaves its recording switched on, until its successor starts.
  if (!sample.covers(report.database) || !shm::control_page_in(segment).daemon_present()) return;
  add_one(slot.reads);
  if (report.kind == shm::AccessReport::kMiss) add_one(slot.misses);
  slot.hit_bytes.store(slot.hit_bytes.load(std::memory_order_relaxed) + report.size,
                       std::memory_order_relaxed);
  if (!sample.holds(hash)) return;

  if (slot.reports.write_available() < shm::report_words(shm::kMaxReportedKeySize)) {
    return add_one(slot.lost);
  }
  using namespace std::chrono;
  report.time_us = steady_clock::now().time_since_epoch() / microseconds(1);
  const shm::PackedReport packed(report, key, hash);
  slot.reports.push(packed.words().data(), packed.words().size());
}

}  // namespace larder::client
