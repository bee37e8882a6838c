#pragma once

#include <atomic>

#include "daemon/persist/files.hpp"

namespace larder::persist {

// Records which saved files belong to a segment. It is kept in the segment, since a record in
// `dir` could be replaced along with the files. Clients never look at it, and the first release
// leaves it as zeros.
class OwnFiles {
 public:
  static OwnFiles& in(shm::Header& segment) {
    static_assert(sizeof(OwnFiles) <= shm::kOwnFilesSize);
    return *shm::at<OwnFiles>(segment, shm::kOwnFilesOffset / shm::kRefUnit);
  }

  // Whether these files were loaded into the segment, or saved from it.
  bool are(const Files& files) const {
    if (!known_) return true;
    if (fingerprint_at_stop_ != 0) return fingerprint_at_stop_ == files.fingerprint();
    return snapshot_ms_ == files.snapshot_ms() ||
           (files.snapshot() != nullptr && next_snapshot_ms_ == files.snapshot_ms());
  }
  // False if the segment may have changed since a clean stop.
  bool may_be_whole() const { return !known_ || fingerprint_at_stop_ != 0; }

  void set_unknown() { known_ = false; }
  void set_none() { set(kNoFiles); }
  void set(const Files& files) { set(files.snapshot_ms()); }
  // Call this before a snapshot gets its name. A kill between this and the next set() may leave the
  // old snapshot or the new one in place, and are() accepts both.
  void announce_snapshot(int64_t created_ms) { next_snapshot_ms_ = created_ms; }
  void set_fingerprint_at_stop(uint64_t fingerprint) { fingerprint_at_stop_ = fingerprint; }

 private:
  static constexpr int64_t kNoFiles = -1;

  void set(int64_t snapshot_ms) {
    snapshot_ms_ = snapshot_ms;
    fingerprint_at_stop_ = 0;
    known_ = true;
  }

  // These are atomic so that the stores happen in program order, which matters if a kill comes
  // between two of them.
  std::atomic<bool> known_;
  std::atomic<int64_t> snapshot_ms_;
  std::atomic<int64_t> next_snapshot_ms_;
  std::atomic<uint64_t> fingerprint_at_stop_;
};

}  // namespace larder::persist
