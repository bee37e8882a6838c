// Decides when to journal, sync and snapshot. It runs on the daemon's thread and never waits for
// the disk there, except to stop.
#pragma once

#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "base/event_loop.hpp"
#include "config/settings.hpp"
#include "daemon/commands/durability.hpp"
#include "daemon/commands/engine.hpp"
#include "daemon/persist/coverage.hpp"
#include "daemon/persist/disk_thread.hpp"
#include "daemon/persist/files.hpp"
#include "daemon/persist/inbox.hpp"

namespace larder::persist {

// Where the cache's keys came from at this start.
enum class Origin { kWarm, kDisk, kEmpty };

class Persistence final : public commands::Durability, private store::Listener {
 public:
  struct Status {
    bool saving = false;
    int64_t last_save_ms = 0;  // 0: never
    int64_t last_save_duration_ms = -1;
    uint64_t saves = 0;
    uint64_t changes_at_save = 0;
    uint64_t journal_bytes = 0;
    std::string save_error;  // of the last attempt
    std::string journal_error;
  };

  // `settings` outlives it, and may change. `on_progress` is called when tickets have settled.
  Persistence(EventLoop& loop, commands::Engine& engine, const config::Settings& settings,
              const Files& files, Coverage coverage, Origin origin, bool evicted_at_start,
              std::function<void()> on_progress);
  ~Persistence() override;

  // On every turn of the loop, which may sleep until flush_due_us().
  void flush(int64_t now_us) {
    if (now_us >= flush_due_us()) hand_over();
  }
  int64_t flush_due_us() const {
    return frame_.empty() ? INT64_MAX : ticket() != 0 ? 0 : flush_due_us_;
  }
  void tick(int64_t now_us);

  // Makes every change so far durable, and waits for that.
  void drain();
  // At a clean stop, after the last write.
  Result<> close();

  void save(std::weak_ptr<commands::Completion> completion) override;
  bool can_save() const override { return settings_.persistence != config::Persistence::kNone; }
  bool saving() const override { return status_.saving; }
  int64_t last_save_ms() const override { return status_.last_save_ms; }
  std::string_view refusal() const override {
    return syncs_always() ? status_.journal_error : std::string_view();
  }
  const Status& status() const { return status_; }

 private:
  struct Snapshot {
    std::shared_ptr<disk::Writer> file;
    disk::FileHeader header;
    uint64_t changes_at_start = 0;
    int64_t started_us = 0;
    std::vector<std::weak_ptr<commands::Completion>> waiters;
    bool journal_broke = false;
    std::jthread scanner;
  };

  bool keeps_journal() const { return settings_.persistence == config::Persistence::kJournal; }
  bool syncs_always() const { return settings_.appendfsync == config::AppendFsync::kAlways; }
  void read_inbox();
  void cover(Coverage::Level level);

  // journal.cpp
  void on_commit(std::span<const store::Change> batch) override;
  void hand_over(SharedBytes tail = {});
  void break_journal(const Error& error);

  // persistence.cpp
  bool snapshot_is_due(int64_t now_us) const;
  void begin_snapshot();
  Result<uint64_t> scan(const std::stop_token& stop, std::shared_ptr<disk::Writer>& file);
  void on_scanned(const Result<uint64_t>& keys);
  void end_snapshot(const Result<>& outcome);
  void finish_snapshot();

  store::Keyspace& keyspace_;
  commands::Engine& engine_;
  const config::Settings& settings_;
  const std::string draft_path_ = draft_of(snapshot_path(settings_.dir));
  Coverage coverage_;
  std::function<void()> on_progress_;
  Status status_;
  Inbox inbox_;
  EventLoop::Watch inbox_watch_;

  bool journalling_ = false;
  bool overwhelmed_ = false;
  bool journal_has_gap_ = false;  // only a snapshot can make the files whole again
  uint64_t journal_files_ = 0;
  uint64_t journal_bytes_at_snapshot_ = 0;
  std::string frame_;
  uint64_t frame_ticket_ = 1;
  int64_t flush_due_us_ = 0;

  std::vector<std::weak_ptr<commands::Completion>> save_requests_;
  int64_t last_attempt_us_;
  bool closing_ = false;
  DiskThread disk_;
  std::optional<Snapshot> snapshot_;
};

}  // namespace larder::persist
