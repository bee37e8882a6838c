#include "daemon/persist/persistence.hpp"

#include <poll.h>

#include <future>

#include "base/log.hpp"
#include "base/text.hpp"
#include "daemon/persist/snapshot_scan.hpp"

namespace larder::persist {
namespace {

using namespace std::chrono_literals;

// Journals are compacted once they are larger than the cache and than this, or are this many.
constexpr uint64_t kMinJournalBytes = 16 << 20;
constexpr uint64_t kMaxJournalFiles = 32;
// After a failure the next attempt waits this long, or ten times as long as that one took.
constexpr int64_t kMinRetryUs = 1'000'000;

}  // namespace

Persistence::Persistence(EventLoop& loop, commands::Engine& engine,
                         const config::Settings& settings, const Files& files, Coverage coverage,
                         Origin origin, bool evicted_at_start, std::function<void()> on_progress)
    : keyspace_(engine.keyspace()),
      engine_(engine),
      settings_(settings),
      coverage_(std::move(coverage)),
      on_progress_(std::move(on_progress)),
      inbox_watch_(loop, inbox_.fd(), EPOLLIN, [this](uint32_t) { read_inbox(); }),
      journal_files_(files.journals.size()),
      last_attempt_us_(engine.clock().monotonic_us()),
      disk_(
          settings.dir, files.next_journal,
          {[this](uint64_t ticket) {
             inbox_.post([this, ticket] {
               durable_ = ticket;
               on_progress_();
             });
           },
           [this](const Error& error) { inbox_.post([this, error] { break_journal(error); }); }}) {
  status_.last_save_ms = files.snapshot ? files.snapshot->created_ms : 0;
  status_.changes_at_save = keyspace_.statistics().changes;
  status_.journal_bytes = files.journal_bytes;
  keyspace_.add_listener(*this);

  // A killed daemon may have left writes in the segment that its journal never got.
  const Coverage::Level was = coverage_.level();
  const bool whole = origin == Origin::kEmpty  ? files.empty() && can_save()
                     : origin == Origin::kDisk ? was != Coverage::kBehind
                                               : was == Coverage::kWhole && !files.empty();
  // Keys evicted before now are still in the files. Deleting one changes nothing here, so without a
  // new snapshot it would come back.
  const bool matches = whole && !evicted_at_start;
  if (!keeps_journal()) {
    coverage_.set(matches ? Coverage::kWhole : Coverage::kBehind);
  } else {
    // After a kill the journal lacks a moment's writes, which is no more than kJournalled admits.
    coverage_.set(whole || (was == Coverage::kJournalled && !files.empty()) ? Coverage::kJournalled
                                                                            : Coverage::kBehind);
  }
  coverage_.sync();
  if (!keeps_journal()) return;

  journal_has_gap_ = !matches;
  journalling_ = true;
  disk_.begin_journal(engine.clock().unix_ms());
  // A journal on top of stale files would be passed over with them, so it gets its base first.
  if (coverage_.level() == Coverage::kBehind) {
    begin_snapshot();
    finish_snapshot();
    if (journal_has_gap_) status_.journal_error = status_.save_error;
  }
}

Persistence::~Persistence() { keyspace_.remove_listener(*this); }

void Persistence::read_inbox() {
  for (const auto& message : inbox_.take()) message();
}

void Persistence::cover(Coverage::Level level) {
  const Coverage::Level was = coverage_.level();
  if (level == was) return;
  coverage_.set(level);
  // kJournalled is believed after a power cut, so it begins and ends durably: before the next
  // frame.
  if (level == Coverage::kJournalled || was == Coverage::kJournalled)
    disk_.post([this] { coverage_.sync(); });
}

void Persistence::tick(int64_t now_us) {
  if (!snapshot_ && snapshot_is_due(now_us)) begin_snapshot();
}

void Persistence::save(std::weak_ptr<commands::Completion> completion) {
  std::erase_if(save_requests_, [](const auto& request) { return request.expired(); });
  save_requests_.push_back(std::move(completion));
  if (!snapshot_) begin_snapshot();
}

bool Persistence::snapshot_is_due(int64_t now_us) const {
  const int64_t waited_us = now_us - last_attempt_us_;
  const bool failed = !status_.save_error.empty();
  if (!can_save() ||
      (failed && waited_us < std::max(kMinRetryUs, status_.last_save_duration_ms * 10'000))) {
    return false;
  }
  if (keeps_journal()) {
    return journal_has_gap_ || journal_files_ > kMaxJournalFiles ||
           status_.journal_bytes > std::max(kMinJournalBytes, keyspace_.used_memory());
  }
  const std::chrono::microseconds interval = settings_.save_interval;
  return coverage_.level() == Coverage::kBehind && interval != 0us &&
         (failed || waited_us >= interval.count());
}

// ---- One snapshot: begun here, scanned on its own thread, and committed on the disk thread ----

void Persistence::begin_snapshot() {
  const int64_t now_ms = engine_.clock().unix_ms();
  // Replay may start early, so a retry keeps the file that the failed attempt began.
  if (keeps_journal() && (!journalling_ || status_.save_error.empty())) {
    hand_over();
    disk_.begin_journal(now_ms);
    journalling_ = true;
    journal_bytes_at_snapshot_ = status_.journal_bytes;
  }
  Snapshot& snapshot = snapshot_.emplace(Snapshot{});
  snapshot.header = {.created_ms = now_ms, .order = keyspace_.segment().order};
  snapshot.changes_at_start = keyspace_.statistics().changes;
  snapshot.started_us = engine_.clock().monotonic_us();
  snapshot.waiters = std::exchange(save_requests_, {});
  status_.saving = true;
  snapshot.scanner = std::jthread([this, &file = snapshot.file](const std::stop_token& stop) {
    inbox_.post([this, keys = scan(stop, file)] { on_scanned(keys); });
  });
}

Result<uint64_t> Persistence::scan(const std::stop_token& stop,
                                   std::shared_ptr<disk::Writer>& file) {
  Result<disk::Writer> created = disk::Writer::create(draft_path_, disk::FileKind::kSnapshot);
  if (!created) return created.error();
  file = std::make_shared<disk::Writer>(std::move(*created));
  // The daemon's thread reads its inbox for as long as a snapshot is under way.
  const auto between_writes = [this](const std::function<void()>& copy) {
    const auto task = std::make_shared<std::packaged_task<void()>>(copy);
    inbox_.post([task] { (*task)(); });
    task->get_future().wait();
  };
  Result<uint64_t> keys = scan_segment(keyspace_.segment(), *file, between_writes, stop);
  if (!keys) return keys;
  if (Result<> synced = file->sync(); !synced) return synced.error();
  return keys;
}

void Persistence::on_scanned(const Result<uint64_t>& keys) {
  Snapshot& snapshot = snapshot_.value();
  if (!keys) return end_snapshot(keys.error());
  hand_over();
  if (snapshot.journal_broke || overwhelmed_) {
    return end_snapshot(Error{"the journal failed while the snapshot was taken"});
  }
  // The scan may have seen writes made after a swap, and no journal will replay that swap.
  if (!keeps_journal()) snapshot.header.order = keyspace_.segment().order;
  snapshot.header.keys = *keys;
  snapshot.header.access_clock = engine_.evictor().tracker().now();
  disk_.commit_snapshot(
      snapshot.file, snapshot.header, keeps_journal(),
      [this](const Result<>& outcome) { inbox_.post([this, outcome] { end_snapshot(outcome); }); });
}

void Persistence::end_snapshot(const Result<>& outcome) {
  const Snapshot snapshot = std::move(snapshot_.value());
  snapshot_.reset();
  last_attempt_us_ = engine_.clock().monotonic_us();
  status_.saving = false;
  status_.last_save_duration_ms = (last_attempt_us_ - snapshot.started_us) / 1000;
  if (outcome) {
    log::notice("saved {} keys, {}, in {} ms", snapshot.header.keys,
                human_size(snapshot.file->size()), status_.last_save_duration_ms);
    status_.save_error.clear();
    status_.last_save_ms = snapshot.header.created_ms;
    status_.changes_at_save = snapshot.changes_at_start;
    ++status_.saves;
    journal_files_ = 0;
    status_.journal_bytes -=
        keeps_journal() ? std::exchange(journal_bytes_at_snapshot_, 0) : status_.journal_bytes;
    if (keeps_journal() && !snapshot.journal_broke) {
      journal_has_gap_ = false;
      status_.journal_error.clear();
      cover(Coverage::kJournalled);
    } else if (!keeps_journal() && keyspace_.statistics().changes == snapshot.changes_at_start) {
      coverage_.set(Coverage::kWhole);  // even if it was already: the files are new
    }
  } else {
    unlink(draft_path_.c_str());
    if (status_.save_error != outcome.error().message && !closing_) {
      log::error("cannot save: {}", outcome.error().message);
    }
    status_.save_error = outcome.error().message;
    // The gap was to be closed at once. Only under always has no acknowledged write fallen into it.
    if (journal_has_gap_ && !syncs_always()) cover(Coverage::kBehind);
  }
  for (const auto& waiter : snapshot.waiters) {
    if (const auto completion = waiter.lock()) {
      completion->complete(outcome
                               ? commands::Reply{}
                               : commands::failure(shm::Status::kUnavailable, status_.save_error));
    }
  }
  if (!snapshot_ && !save_requests_.empty()) begin_snapshot();
}

// ---- Stopping ----

void Persistence::finish_snapshot() {
  while (snapshot_) {
    pollfd inbox{inbox_.fd(), POLLIN, 0};
    poll(&inbox, 1, -1);
    read_inbox();
  }
}

void Persistence::drain() {
  hand_over();
  disk_.drain();
  read_inbox();
}

Result<> Persistence::close() {
  closing_ = true;
  if (snapshot_) snapshot_->scanner.request_stop();
  finish_snapshot();
  drain();
  const auto is_whole = [&] {
    return keeps_journal() ? !journal_has_gap_ : coverage_.level() == Coverage::kWhole;
  };
  if (can_save() && !is_whole()) {
    begin_snapshot();
    finish_snapshot();
    if (!is_whole()) return Error{"stopping without a snapshot: " + status_.save_error};
  }
  coverage_.set(can_save() ? Coverage::kWhole : Coverage::kBehind, /*stopped_cleanly=*/true);
  coverage_.sync();
  return {};
}

}  // namespace larder::persist
