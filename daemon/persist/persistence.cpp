#include "daemon/persist/persistence.hpp"

#include "base/log.hpp"
#include "daemon/persist/own_files.hpp"

namespace larder::persist {
namespace {

// After a failure the next attempt waits ten times as long as that one took, within these bounds.
constexpr int64_t kMinRetryUs = 1'000'000;
constexpr int64_t kMaxRetryUs = 30'000'000;
constexpr int64_t kCheckIntervalUs = 500'000;

}  // namespace

Persistence::Persistence(const Environment& environment, std::unique_ptr<Threads> threads,
                         const Cache& cache, const config::Settings& settings,
                         std::function<void()> on_progress)
    : environment_(environment),
      cache_(cache),
      settings_(settings),
      directory_(environment, settings.dir, cache.files, keyspace_.segment().hash_seed,
                 [this, &threads = *threads](const Directory::Fault& fault) {
                   threads.post(Threads::kLoop, [this, fault] { on_fault(fault); });
                 }),
      mark_(environment.file_system, settings),
      journal_(environment, *threads, directory_, keyspace_, settings, journal_progress_,
               std::move(on_progress)),
      snapshotter_(environment, *threads, directory_, journal_, *cache.engine, settings.dir,
                   cache.files.snapshot_ms(),
                   [this](uint64_t fingerprint) { on_saved(fingerprint); }),
      threads_(std::move(threads)) {}

Persistence::~Persistence() { keyspace_.remove_listener(*this); }

// ---- Starting and stopping ----

Result<> Persistence::start() {
  using State = Journal::State;
  OwnFiles::in(keyspace_.segment()).set_fingerprint_at_stop(0);
  Coverage::Level level = Coverage::kBehind;
  if (keeps_journal()) {
    if (cache_.match != Match::kStale) level = Coverage::kJournalled;
    journal_.start(cache_.match == Match::kSame    ? State::kComplete
                   : cache_.match == Match::kClose ? State::kGapped
                                                   : State::kBroken,
                   cache_.files);
  } else if (can_save() && cache_.match == Match::kSame) {
    level = Coverage::kWholeIfMarked;
    is_saved_ = true;
  }
  keyspace_.add_listener(*this);
  is_saved_ && !cache_.files.empty() ? mark_.set(cache_.files.fingerprint()) : mark_.clear();

  Result<> opened;
  uint64_t room = 0;
  run_on_disk_thread([&] {
    opened = directory_.open(level);
    room = directory_.room();
  });
  journal_.set_room(room);
  if (!opened || !keeps_journal()) return opened;
  if (journal_.state() != State::kBroken) {
    journal_.begin_file();
  } else {
    // A journal on top of stale files would count as stale too, so first take a snapshot for
    // it to build on.
    snapshotter_.request();
    await_snapshot();
  }
  return {};
}

void Persistence::run_on_disk_thread(const std::function<void()>& task) {
  bool done = false;
  threads_->post(Threads::kDisk, [&] {
    task();
    threads_->post(Threads::kLoop, [&] { done = true; });
  });
  while (!done) threads_->wait();
}

void Persistence::await_snapshot() {
  while (saving()) threads_->wait();
}

void Persistence::drain() {
  journal_.sync();
  run_on_disk_thread([] {});
}

bool Persistence::is_whole() const {
  return keeps_journal() ? journal_.state() == Journal::State::kComplete : is_saved_;
}

Result<> Persistence::close() {
  // Cancel a snapshot that is under way, unless it closes a gap in the journal: that snapshot would
  // have to be taken again below.
  if (!keeps_journal() || is_whole()) snapshotter_.cancel();
  await_snapshot();
  if (!can_save()) return {};
  check_files();
  drain();
  if (!is_whole()) {
    snapshotter_.request();
    await_snapshot();
    if (!saves().error.empty()) return Error{"stopping without a snapshot: " + saves().error};
  }
  Result<uint64_t> fingerprint = 0;
  run_on_disk_thread([&] { fingerprint = directory_.close(); });
  if (!fingerprint) return Error{"stopping with stale files: " + fingerprint.error().message};
  OwnFiles::in(keyspace_.segment()).set_fingerprint_at_stop(*fingerprint);
  mark_.clear();
  return {};
}

// ---- Serving ----

void Persistence::tick(int64_t now_us) {
  if (now_us >= next_check_us_ && !is_checking_) {
    next_check_us_ = now_us + kCheckIntervalUs;
    check_files();
  }
  save_if_due(now_us);
  journal_.tick(now_us);
}

void Persistence::save_if_due(int64_t now_us) {
  if (!saving() && snapshot_is_due(now_us)) snapshotter_.request();
}

bool Persistence::snapshot_is_due(int64_t now_us) const {
  const int64_t idle_us = snapshotter_.idle_us(now_us);
  const bool failed = !saves().error.empty();
  if (!can_save() || (failed && idle_us < std::clamp(saves().last_duration_ms * 10'000, kMinRetryUs,
                                                     kMaxRetryUs))) {
    return false;
  }
  if (keeps_journal()) return journal_.wants_snapshot();
  const int64_t interval_us = std::chrono::microseconds(settings_.save_interval).count();
  return has_lost_files_ || (!is_saved_ && interval_us != 0 && (failed || idle_us >= interval_us));
}

void Persistence::check_files() {
  is_checking_ = true;
  // While a snapshot is being committed, the files that it replaces are removed but still open, and
  // their space would look as if another program used it.
  const bool measures_room = snapshotter_.state() != Snapshotter::State::kCommitting;
  threads_->post(Threads::kDisk, [this, measures_room, saves = can_save(), dir = settings_.dir] {
    const Result<> checked = saves ? directory_.check() : environment_.hold_dir();
    const auto restore = environment_.file_system.status(disk::restore_path(dir));
    const bool has_restore = saves && restore && *restore;
    const auto room = measures_room ? std::optional(directory_.room()) : std::nullopt;
    threads_->post(Threads::kLoop, [=, this] { on_checked(checked, has_restore, room); });
  });
}

void Persistence::on_checked(const Result<>& outcome, bool has_restore,
                             std::optional<uint64_t> room) {
  is_checking_ = false;
  const std::string error = outcome ? "" : outcome.error().message;
  if (std::exchange(check_error_, error) != error && !outcome) log::error("{}", error);
  has_restore_ = has_restore;
  if (room) journal_.set_room(*room);
}

void Persistence::on_fault(const Directory::Fault& fault) {
  if (keeps_journal()) return journal_.on_fault(fault);
  if (!std::exchange(has_lost_files_, true)) log::error("{}", fault.error.message);
  // The snapshot that is being committed may be the very file that is gone.
  lost_files_while_committing_ = snapshotter_.state() == Snapshotter::State::kCommitting;
  set_unsaved();
}

void Persistence::on_saved(uint64_t fingerprint) {
  if (keeps_journal()) return;
  has_lost_files_ = std::exchange(lost_files_while_committing_, false);
  is_saved_ = !has_lost_files_ && keyspace_.statistics().changes == saves().changes_at_save;
  if (is_saved_) mark_.set(fingerprint);
}

// A kill can come between a write's commit and this call, which leaves the mark set. That is safe:
// the write has not been acknowledged, and a successor that takes over the segment, and the write
// with it, does not trust the mark.
void Persistence::on_commit(std::span<const store::Change> batch) {
  if (is_saved_ && std::ranges::any_of(batch, [&](const store::Change& change) {
        return change.had_effect() && !keyspace_.holds_copies(change.key.database);
      })) {
    set_unsaved();
  }
}

void Persistence::set_unsaved() {
  if (std::exchange(is_saved_, false)) mark_.clear();
}

}  // namespace larder::persist
