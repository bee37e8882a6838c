#include "daemon/persist/journal.hpp"

#include "base/log.hpp"
#include "base/text.hpp"

namespace larder::persist {
namespace {

// Waking the disk thread costs more than a write does, so changes are gathered for this long unless
// a reply is waiting for them.
constexpr int64_t kGatherUs = 5'000;
constexpr int64_t kSyncIntervalUs = 1'000'000;
// A disk that finishes nothing for this long is treated as one that has failed.
constexpr int64_t kMaxStallUs = 10'000'000;
// Ticks come at most this far apart. A longer pause means that the daemon itself was stopped, which
// must not count against the disk.
constexpr int64_t kMaxTickUs = 1'000'000;
// Each start begins a new journal. A start that finds more than this many takes a snapshot.
constexpr uint64_t kMaxJournalFiles = 32;

}  // namespace

Journal::Journal(const Environment& environment, Threads& threads, Directory& directory,
                 store::Keyspace& keyspace, const config::Settings& settings,
                 commands::JournalProgress& progress, std::function<void()> on_progress)
    : environment_(environment),
      threads_(threads),
      directory_(directory),
      keyspace_(keyspace),
      settings_(settings),
      progress_(progress),
      on_progress_(std::move(on_progress)) {
  progress_.allowance = limits_.allowance;
}

void Journal::start(State state, const Files& files) {
  state_ = state;
  files_are_stale_ = state == State::kBroken;
  budget_.start(files);
  files_at_start_ = files.journals().size();
  keyspace_.add_listener(*this);
}

// ---- From changes to frames ----

void Journal::on_commit(std::span<const store::Change> batch) {
  if (std::ranges::none_of(batch, [&](const auto& each) { return recorder_.is_kept(each); }))
    return;
  if (appends()) add_to_frame(batch);
  if (appends() && !files_are_stale_) [[likely]] {
    return;
  }
  if (!syncs_always()) {
    // `appendfsync` may have been "always" at the fault, so the files may not be marked stale yet.
    if (!files_are_stale_) mark_behind();
  } else if (const store::Cause cause = batch.front().cause;
             cause != store::Cause::kExpired && cause != store::Cause::kEvicted) {
    put_reply_in_doubt();
  }
}

void Journal::confirm(const store::Key& key) {
  if (state_ != State::kBroken && !files_are_stale_ && !recorder_.may_lack(key)) return;
  store::Change change{.kind = store::Change::kRemove, .cause = store::Cause::kEdit, .key = key};
  store::Revision unedited(keyspace_.heap());
  if (const store::Slot slot = keyspace_.dict(key.database).find(key.bytes, key.hash)) {
    const shm::ItemView head = keyspace_.view(slot);
    // A string can be here only if a transaction is about to replace it.
    if (head.type() == shm::Type::kString) return;
    unedited.start_from(key, head);
    change.kind = store::Change::kPut;
    change.deadline = head.deadline();
    change.revision = &unedited;
  }
  on_commit({&change, 1});
}

// Makes the present write's reply OUTCOME_UNKNOWN. The lost ticket is announced in a later task,
// since the reply has yet to take that ticket.
void Journal::put_reply_in_doubt() {
  threads_.post(Threads::kLoop, [this, ticket = frame_ticket_] {
    progress_.lost_ticket = std::max(progress_.lost_ticket, ticket);
    on_progress_();
  });
  progress_.last_ticket = frame_ticket_++;
}

void Journal::add_to_frame(std::span<const store::Change> batch) {
  const size_t size_before = frame_.size();
  recorder_.append(batch, frame_, /*is_overloaded=*/progress_.overloaded);
  progress_.bytes += frame_.size() - size_before;
  if (syncs_always()) {
    progress_.last_ticket = frame_ticket_;
    frame_due_us_ = 0;
  } else {
    last_unawaited_ticket_ = frame_ticket_;
    if (size_before == 0) frame_due_us_ = environment_.clock.monotonic_us() + kGatherUs;
  }
  if (frame_.tail.owner || frame_.size() >= limits_.frame) hand_over();
}

void Journal::begin_file() {
  // Sync here, although Directory::begin_journal() syncs the old file too. That sync is not
  // reported to the loop, which would go on counting the old file's frames as backlog.
  sync();
  budget_.begin_file();
  // Records name tables, not databases. If a SWAPDB is among the missing changes, every later write
  // would be replayed into the wrong database, so the new file may need the present order.
  std::string order;
  disk::append_record(order, recorder_.order_record());
  const bool follows_gap = state_ != State::kComplete;
  if (follows_gap) recorder_.begin_gap();
  threads_.post(Threads::kDisk, [=, this] { directory_.begin_journal(order, follows_gap); });
}

void Journal::flush_now(int64_t now_us) { now_us >= sync_due_us_ ? sync() : hand_over(); }

void Journal::hand_over() {
  frame_due_us_ = INT64_MAX;
  if (frame_.records.empty()) return;
  // The backlog is over its limit, so drop this frame and all later ones: syncing a later frame
  // would report this one as durable too. break_off() runs in a later task, since the reply to the
  // present write has yet to take its ticket.
  if (backlog() > limits_.failed_backlog && !std::exchange(overwhelmed_, true)) {
    threads_.post(Threads::kLoop, [this] {
      break_off({fmt::format("the journal is {} behind; write less, or give dir a faster disk",
                             human_size(limits_.failed_backlog))});
    });
  }
  Frame frame = std::exchange(frame_, {});
  if (overwhelmed_) return;

  const uint64_t size = frame.size();
  budget_.add(size);
  handed_over_ += size;
  const uint64_t keep_free = limits_.reserve * (state_ == State::kHealing ? 1 : 2);
  const bool urgent = progress_.last_ticket == frame_ticket_;
  if (urgent) {
    awaited_ = handed_over_;
  } else if (sync_due_us_ == INT64_MAX) {
    sync_due_us_ = environment_.clock.monotonic_us() + kSyncIntervalUs;
  }
  threads_.post(Threads::kDisk,
                [this, frame = std::move(frame), ticket = frame_ticket_++, urgent,
                 keep_free]() mutable { write(std::move(frame), ticket, urgent, keep_free); });
  note_growth();
}

void Journal::sync() {
  hand_over();
  sync_due_us_ = INT64_MAX;
  awaited_ = handed_over_;
  threads_.post(Threads::kDisk, [this] { sync_written(); });
}

// ---- On the disk thread ----

void Journal::write(Frame frame, uint64_t ticket, bool urgent, uint64_t keep_free) {
  written_ += frame.size();
  reserve_whole(frame.records, frame.size());
  directory_.append(frame.records.append(frame.tail.bytes), frame.has_collections, keep_free);
  written_ticket_ = ticket;
  if (directory_.unsynced() >= limits_.sync) return sync_written();
  // Post the sync behind the frames that have queued up during the last one, so that they
  // all share this sync.
  if (urgent && !std::exchange(sync_is_posted_, true)) {
    threads_.post(Threads::kDisk, [this] {
      sync_is_posted_ = false;
      sync_written();
    });
  }
}

void Journal::sync_written() {
  // Tasks reach the loop in order. So it hears of a fault, and gives up the affected tickets,
  // before it hears of any later sync.
  const uint64_t ticket = directory_.sync_journal() ? written_ticket_ : 0;
  threads_.post(Threads::kLoop, [this, bytes = written_, ticket] { on_settled(bytes, ticket); });
}

// ---- Keeping up ----

void Journal::on_settled(uint64_t bytes, uint64_t durable_ticket) {
  settled_ = bytes;
  stalled_us_ = 0;
  progress_.durable_ticket = std::max(progress_.durable_ticket, durable_ticket);
  note_relief();
  on_progress_();
}

bool Journal::is_congested() const {
  if (!slows_ || !appends()) return false;
  if (backlog() > limits_.congested_backlog) return true;
  if (budget_.is_compacting()) return budget_.has_outrun_compaction();
  // These hold writers back only until the loop has begun a snapshot, or has called check_room().
  return snapshot_error_.empty() ? budget_.wants_compaction()
                                 : budget_.is_spent() && error_.empty();
}

// This runs inside commands, so it may start a congestion but must not end one: nothing would wake
// the clients that wait. note_relief() does that.
void Journal::note_growth() {
  if (progress_.congestion == 0 && is_congested()) progress_.congestion = ++congestions_;
  progress_.overloaded = progress_.congestion != 0 && backlog() > limits_.overloaded_backlog;
}

void Journal::note_relief() {
  const bool ends = progress_.congestion != 0 && !is_congested();
  if (ends) progress_.congestion = 0;
  note_growth();
  if (ends) on_progress_();
}

void Journal::stop_slowing() {
  slows_ = false;
  note_relief();
}

void Journal::tick(int64_t now_us) {
  const int64_t passed_us = std::min(now_us - std::exchange(last_tick_us_, now_us), kMaxTickUs);
  if (!appends()) return;
  note_relief();
  stalled_us_ = awaited_ > settled_ || progress_.congestion != 0 ? stalled_us_ + passed_us : 0;
  if (stalled_us_ > kMaxStallUs) {
    return break_off({fmt::format("the disk of {} has finished no write in {} s; check that disk",
                                  quote(settings_.dir), kMaxStallUs / 1'000'000)});
  }
  check_room();
}

// ---- Faults ----

// While snapshots fail, the journals must stop short of filling the disk. Otherwise not even a
// smaller cache could ever be saved.
void Journal::check_room() {
  if (!appends() || budget_.is_compacting() || snapshot_error_.empty() || !budget_.is_spent()) {
    return;
  }
  const Error error{fmt::format(
      "the journals are at their limit, and saving fails: {}. Deleting keys makes room too",
      snapshot_error_)};
  if (!syncs_always()) return break_off(error);
  report(error);
  state_ = State::kHealing;
  note_relief();
}

// Deleting keys is how a cache comes to fit its disk again, so that is never refused.
std::string_view Journal::refusal(bool only_removes) const {
  return syncs_always() && !only_removes ? error_ : std::string_view();
}

void Journal::on_fault(const Directory::Fault& fault) {
  if (state_ == State::kOff) return;
  files_are_stale_ |= fault.files_are_stale;
  break_off(fault.error);
}

void Journal::report(const Error& error) {
  if (error_ != error.message) log::error("{}", error.message);
  error_ = error.message;
}

void Journal::break_off(const Error& error) {
  report(error);
  state_ = State::kBroken;
  overwhelmed_ = false;
  stalled_us_ = 0;
  broke_during_snapshot_ = true;
  frame_ = {};
  progress_.lost_ticket = frame_ticket_++;
  // Writes whose replies did not wait for the disk have been acknowledged, and may now be lost.
  if (!syncs_always() || last_unawaited_ticket_ > progress_.durable_ticket) mark_behind();
  sync();
  note_relief();
  on_progress_();
}

void Journal::mark_behind() {
  files_are_stale_ = true;
  threads_.post(Threads::kDisk, [this] { directory_.mark_behind(); });
}

// ---- Snapshots ----

bool Journal::wants_snapshot() const {
  // Wait for the backlog to clear: a disk that is still stuck on old frames would only fail again.
  if (state_ == State::kBroken) return backlog() == 0;
  return state_ != State::kComplete || files_at_start_ > kMaxJournalFiles ||
         budget_.wants_compaction();
}

void Journal::on_snapshot_begun(bool is_retry) {
  if (state_ == State::kOff) return;
  // It does no harm to replay a journal that began before the snapshot's scan. So a retry keeps the
  // file that the failed attempt began, rather than add one for each attempt.
  const bool keeps_file = is_retry && appends() && budget_.can_keep_last_file();
  if (state_ == State::kBroken) state_ = State::kHealing;
  if (!keeps_file) begin_file();
  broke_during_snapshot_ = false;
  budget_.begin_compaction();
}

void Journal::on_snapshot_progress(double share) {
  if (!budget_.is_compacting()) return;
  budget_.set_share_scanned(share);
  if (awaited_ <= settled_) stalled_us_ = 0;
  note_relief();
}

bool Journal::on_snapshot_scanned() {
  hand_over();
  return !has_spoilt_snapshot();
}

void Journal::on_snapshot_ended(const Result<uint64_t>& outcome) {
  if (!budget_.is_compacting()) return;
  budget_.end_compaction(outcome ? std::optional(*outcome) : std::nullopt);
  snapshot_error_ = outcome ? "" : outcome.error().message;
  if (outcome) files_at_start_ = 0;
  if (outcome && !broke_during_snapshot_) {
    state_ = State::kComplete;
    recorder_.close_gap();
    error_.clear();
    files_are_stale_ = false;
  } else if (outcome) {
    // The journal broke during this snapshot. Committing the snapshot has recorded the files as
    // good, perhaps after the fault recorded them as stale, so record that again.
    if (files_are_stale_) mark_behind();
  } else if (state_ == State::kGapped ? !syncs_always()
                                      : state_ == State::kHealing && files_are_stale_) {
    // A failed snapshot stops the journal in two cases. If it was to close a gap, acknowledged
    // writes may lie in that gap. If it was to heal stale files, more frames on top of those would
    // only take the room that the next snapshot needs.
    break_off(error_.empty() ? outcome.error() : Error{error_});
  }
  // Another attempt may begin at once, and slowed writers must not wait through one after another.
  if (progress_.congestion != 0) check_room();
  note_relief();
}

}  // namespace larder::persist
