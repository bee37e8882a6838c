// The thread that writes the journal, and that gives a finished snapshot its name. Doing both in
// one order is what makes a snapshot count only once the journal is durable past the end of its
// scan.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "base/long_bytes.hpp"
#include "disk/writer.hpp"

namespace larder::persist {

class DiskThread {
 public:
  // These are called on the disk thread.
  struct Reports {
    std::function<void(uint64_t ticket)> on_durable;
    // Frames are then dropped until the next begin_journal().
    std::function<void(Error)> on_journal_failure;
  };

  DiskThread(std::string dir, uint64_t next_journal, Reports reports);
  // Finishes what has been asked of it.
  ~DiskThread();

  // Frames from now on go to a new file, unless the present one has none yet.
  void begin_journal(int64_t now_ms);
  // The frame goes on with `tail`. It is synced at once if `urgent`, and otherwise within a second.
  void append(std::string frame, SharedBytes tail, uint64_t ticket, bool urgent);
  // The snapshot's scan began after the last begin_journal(), if it has a journal at all.
  void commit_snapshot(std::shared_ptr<disk::Writer> snapshot, disk::FileHeader header,
                       bool has_journal, std::function<void(Result<>)> on_done);
  void post(std::function<void()> task);
  // Returns once all of the above are done and durable.
  void drain();

  // The bytes that append() has taken and not yet written.
  uint64_t backlog() const { return backlog_; }

 private:
  using Clock = std::chrono::steady_clock;

  void run(const std::stop_token& stop);
  Result<> open_journal(int64_t now_ms);
  void sync_journal();
  void check(const Result<>& outcome);

  const std::string dir_;
  const Reports reports_;
  std::atomic<uint64_t> backlog_ = 0;
  std::mutex mutex_;
  std::condition_variable_any has_tasks_;
  std::deque<std::function<void()>> tasks_;

  // The thread's own.
  uint64_t next_journal_;
  std::optional<disk::Writer> journal_;
  bool last_journal_is_empty_ = false;
  uint64_t written_ticket_ = 0;
  std::optional<Clock::time_point> sync_due_;

  std::jthread thread_;  // last, so that it starts last and ends first
};

}  // namespace larder::persist
