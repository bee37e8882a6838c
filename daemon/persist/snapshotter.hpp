// Takes one snapshot at a time. It is begun on the loop, written on the scan thread, and given its
// name on the disk thread.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "daemon/commands/engine.hpp"
#include "daemon/persist/journal.hpp"
#include "daemon/persist/snapshot_scan.hpp"

namespace larder::persist {

class Snapshotter {
 public:
  enum class State { kIdle, kScanning, kCommitting };

  struct Statistics {
    int64_t last_save_ms = 0;  // 0: never
    int64_t last_duration_ms = -1;
    uint64_t saves = 0;
    uint64_t changes_at_save = 0;
    std::string error;  // of the last attempt
  };

  // `on_saved` is given the fingerprint of the files after each snapshot that succeeds.
  Snapshotter(const Environment& environment, Threads& threads, Directory& directory,
              Journal& journal, commands::Engine& engine, const std::string& dir,
              int64_t last_save_ms, std::function<void(uint64_t)> on_saved);

  // Asks for a snapshot. `completion` is completed once a snapshot that began after this call has
  // ended, and never from within this call.
  void request(std::weak_ptr<commands::Completion> completion = {});
  // Makes the snapshot that is under way fail soon.
  void cancel() { cancelled_ = true; }

  State state() const { return state_; }
  // The time since the last attempt ended.
  int64_t idle_us(int64_t now_us) const { return now_us - ended_us_; }
  const Statistics& statistics() const { return statistics_; }

 private:
  using Waiters = std::vector<std::weak_ptr<commands::Completion>>;

  // It is handed from thread to thread with the tasks, so only one thread uses it at a time.
  struct Draft {
    SnapshotScan scan;
    std::optional<disk::Writer> file{};
    uint64_t bytes_scanned = 0;
    std::vector<std::unique_ptr<disk::File>> replaced_files{};
  };

  // On the loop.
  void begin();
  void on_progress(uint64_t bytes_scanned);
  void on_scanned();
  void end(const Result<uint64_t>& fingerprint, uint64_t file_size);

  // On the scan thread.
  void scan_some();
  Result<> write_frame();
  void clean_up(const Result<uint64_t>& fingerprint);

  const Environment& environment_;
  Threads& threads_;
  Directory& directory_;
  Journal& journal_;
  commands::Engine& engine_;
  const std::string draft_path_;
  const std::function<void(uint64_t)> on_saved_;

  State state_ = State::kIdle;
  Statistics statistics_;
  Waiters next_waiters_;
  int64_t ended_us_;

  // These describe the snapshot that is under way.
  std::unique_ptr<Draft> draft_;
  std::atomic<bool> cancelled_ = false;
  std::atomic<bool> spoilt_ = false;
  disk::FileHeader header_;
  Waiters waiters_;
  uint64_t changes_at_start_ = 0;
  uint64_t memory_at_start_ = 0;
  int64_t started_us_ = 0;
  int64_t reported_us_ = 0;
};

}  // namespace larder::persist
