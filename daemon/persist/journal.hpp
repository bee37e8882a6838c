// The loop's side of the journal. It turns committed changes into frames for the disk thread, and
// decides whether the disk is keeping up.
#pragma once

#include <string>

#include "config/settings.hpp"
#include "daemon/commands/durability.hpp"
#include "daemon/persist/directory.hpp"
#include "daemon/persist/journal_budget.hpp"
#include "daemon/persist/recorder.hpp"
#include "daemon/store/keyspace.hpp"

namespace larder::persist {

class Journal final : private store::Listener {
 public:
  // A snapshot that succeeds leads to kComplete, and a fault leads to kBroken.
  enum class State {
    kOff,       // persistence is not "journal"
    kComplete,  // the files hold every change
    kGapped,    // the files lack a killed daemon's last changes, or this start's evictions
    kBroken,    // changes are dropped; beginning a snapshot leads to kHealing
    kHealing,   // changes are appended again, but the fault stands until a snapshot succeeds
  };

  // It keeps `progress` up to date, and calls `on_progress` when clients may stop waiting.
  Journal(const Environment& environment, Threads& threads, Directory& directory,
          store::Keyspace& keyspace, const config::Settings& settings,
          commands::JournalProgress& progress, std::function<void()> on_progress);
  ~Journal() override { keyspace_.remove_listener(*this); }

  // `state` is kComplete, kGapped, or kBroken for files that are stale.
  void start(State state, const Files& files);
  // Changes from now on go to a new file.
  void begin_file();
  void stop_slowing();
  // Called for a write that changed nothing. If the files may differ from the cache on this key, it
  // records the key's collection, or that the key is absent.
  void confirm(const store::Key& key);

  void flush(int64_t now_us) {
    if (now_us >= flush_due_us()) flush_now(now_us);
  }
  int64_t flush_due_us() const { return std::min(frame_due_us_, sync_due_us_); }
  void tick(int64_t now_us);
  // Stops the journals from growing if they would leave no room for any snapshot.
  void check_room();
  // Asks for every change so far to be made durable.
  void sync();

  void on_fault(const Directory::Fault& fault);
  // See Directory::room().
  void set_room(uint64_t bytes) { budget_.set_room(bytes); }

  bool wants_snapshot() const;
  void on_snapshot_begun(bool is_retry);
  // `share` is how much of the cache has been scanned, from 0 to 1.
  void on_snapshot_progress(double share);
  // Whether the snapshot under way must be abandoned, because the journal lacks a change that the
  // scan may have seen.
  bool has_spoilt_snapshot() const {
    return budget_.is_compacting() && (broke_during_snapshot_ || overwhelmed_);
  }
  // Returns false if the snapshot must be abandoned; see has_spoilt_snapshot().
  bool on_snapshot_scanned();
  // `outcome` is the size of the snapshot.
  void on_snapshot_ended(const Result<uint64_t>& outcome);

  State state() const { return state_; }
  uint64_t bytes() const { return budget_.bytes(); }
  // How often clients have been slowed.
  uint64_t congestions() const { return congestions_; }
  const std::string& error() const { return error_; }
  std::string_view refusal(bool only_removes) const;

 private:
  bool appends() const { return state_ != State::kOff && state_ != State::kBroken; }
  bool syncs_always() const { return settings_.appendfsync == config::AppendFsync::kAlways; }
  uint64_t backlog() const { return handed_over_ - settled_; }

  void on_commit(std::span<const store::Change> batch) override;
  void add_to_frame(std::span<const store::Change> batch);
  void put_reply_in_doubt();
  void flush_now(int64_t now_us);
  void hand_over();
  void on_settled(uint64_t bytes, uint64_t durable_ticket);

  bool is_congested() const;
  void note_growth();
  void note_relief();
  void report(const Error& error);
  void break_off(const Error& error);
  void mark_behind();

  // These two run on the disk thread.
  void write(Frame frame, uint64_t ticket, bool urgent, uint64_t keep_free);
  void sync_written();

  const Environment& environment_;
  const Limits& limits_ = environment_.limits;
  Threads& threads_;
  Directory& directory_;
  store::Keyspace& keyspace_;
  const config::Settings& settings_;
  commands::JournalProgress& progress_;
  const std::function<void()> on_progress_;

  State state_ = State::kOff;
  std::string error_;
  bool files_are_stale_ = false;
  uint64_t files_at_start_ = 0;
  JournalBudget budget_{limits_, keyspace_};
  bool broke_during_snapshot_ = false;
  std::string snapshot_error_;

  Recorder recorder_{limits_, keyspace_};
  Frame frame_;
  uint64_t frame_ticket_ = 1;
  uint64_t last_unawaited_ticket_ = 0;
  int64_t frame_due_us_ = INT64_MAX;
  int64_t sync_due_us_ = INT64_MAX;

  // Running totals of bytes. The settled ones are durable, or have been dropped.
  uint64_t handed_over_ = 0;
  uint64_t awaited_ = 0;
  uint64_t settled_ = 0;
  uint64_t congestions_ = 0;
  bool slows_ = true;
  bool overwhelmed_ = false;
  int64_t last_tick_us_ = 0;
  int64_t stalled_us_ = 0;

  // The disk thread's own.
  uint64_t written_ = 0;
  uint64_t written_ticket_ = 0;
  bool sync_is_posted_ = false;
};

}  // namespace larder::persist
