// Decides when to take a snapshot, and whether the files hold every write when the daemon starts
// and stops. It runs on the daemon's thread, where it waits for the disk only to start and stop.
#pragma once

#include <memory>

#include "daemon/commands/durability.hpp"
#include "daemon/persist/snapshotter.hpp"
#include "daemon/persist/takeover.hpp"

namespace larder::persist {

class Persistence final : public commands::Durability, private store::Listener {
 public:
  // `settings` outlives it, and may change. `on_progress` is called when clients that wait for the
  // journal may be able to go on.
  Persistence(const Environment& environment, std::unique_ptr<Threads> threads, const Cache& cache,
              const config::Settings& settings, std::function<void()> on_progress);
  ~Persistence() override;

  // Must be called before the first write.
  Result<> start();

  const Journal& journal() const { return journal_; }
  const Snapshotter::Statistics& saves() const { return snapshotter_.statistics(); }
  // Called on every turn of the loop, which may sleep until flush_due_us().
  void flush(int64_t now_us) {
    journal_.flush(now_us);
    if (journal_progress_.congestion != 0) [[unlikely]] {
      // Begin a retry that is due first, or check_room() would fail the journal for
      // the last attempt's error.
      save_if_due(now_us);
      journal_.check_room();
    }
  }
  int64_t flush_due_us() const { return journal_.flush_due_us(); }
  void tick(int64_t now_us);
  // Whether someone has put a snapshot in `dir` for the next start to restore.
  bool has_restore() const { return has_restore_; }

  // From now on nobody is slowed, so that queued writes can be applied before a stop.
  void stop_slowing() { journal_.stop_slowing(); }
  // Makes every change so far durable if there is a journal, and waits for that.
  void drain();
  // Called at a clean stop, after the last write.
  Result<> close();

  void save(std::weak_ptr<commands::Completion> completion) override {
    snapshotter_.request(std::move(completion));
  }
  void confirm(const store::Key& key) override { journal_.confirm(key); }
  bool can_save() const override { return settings_.persistence != config::Persistence::kNone; }
  bool keeps_journal() const override {
    return settings_.persistence == config::Persistence::kJournal;
  }
  bool saving() const override { return snapshotter_.state() != Snapshotter::State::kIdle; }
  int64_t last_save_ms() const override { return saves().last_save_ms; }
  std::string_view refusal(bool only_removes) const override {
    return journal_.refusal(only_removes);
  }

 private:
  bool is_whole() const;
  bool snapshot_is_due(int64_t now_us) const;
  void save_if_due(int64_t now_us);
  void check_files();
  void on_checked(const Result<>& outcome, bool has_restore, std::optional<uint64_t> room);
  void on_fault(const Directory::Fault& fault);
  void on_saved(uint64_t fingerprint);
  void on_commit(std::span<const store::Change> batch) override;
  void set_unsaved();

  // Only for starting and stopping.
  void run_on_disk_thread(const std::function<void()>& task);
  void await_snapshot();

  const Environment& environment_;
  const Cache& cache_;
  store::Keyspace& keyspace_ = cache_.engine->keyspace();
  const config::Settings& settings_;
  Directory directory_;
  SavedMark mark_;
  Journal journal_;
  Snapshotter snapshotter_;

  // Without a journal: whether the files hold every write, and whether some of them are gone.
  bool is_saved_ = false;
  bool has_lost_files_ = false;
  bool lost_files_while_committing_ = false;

  bool is_checking_ = false;
  int64_t next_check_us_ = 0;
  std::string check_error_;
  bool has_restore_ = false;

  std::unique_ptr<Threads> threads_;  // last, so that no task outlives what it uses
};

}  // namespace larder::persist
