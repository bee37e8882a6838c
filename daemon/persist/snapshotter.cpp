#include "daemon/persist/snapshotter.hpp"

#include <tuple>

#include "base/log.hpp"
#include "base/text.hpp"
#include "daemon/persist/own_files.hpp"

namespace larder::persist {

Snapshotter::Snapshotter(const Environment& environment, Threads& threads, Directory& directory,
                         Journal& journal, commands::Engine& engine, const std::string& dir,
                         int64_t last_save_ms, std::function<void(uint64_t)> on_saved)
    : environment_(environment),
      threads_(threads),
      directory_(directory),
      journal_(journal),
      engine_(engine),
      draft_path_(disk::draft_of(disk::snapshot_path(dir))),
      on_saved_(std::move(on_saved)),
      ended_us_(environment.clock.monotonic_us()) {
  statistics_.last_save_ms = last_save_ms;
  statistics_.changes_at_save = engine.keyspace().statistics().changes;
}

void Snapshotter::request(std::weak_ptr<commands::Completion> completion) {
  std::erase_if(next_waiters_, [](const auto& waiter) { return waiter.expired(); });
  next_waiters_.push_back(std::move(completion));
  if (state_ == State::kIdle) begin();
}

void Snapshotter::begin() {
  store::Keyspace& keyspace = engine_.keyspace();
  journal_.on_snapshot_begun(/*is_retry=*/!statistics_.error.empty());
  state_ = State::kScanning;
  cancelled_ = spoilt_ = false;
  header_ = {.has_journal = journal_.state() != Journal::State::kOff ? 1U : 0U,
             .created_ms = environment_.clock.unix_ms()};
  waiters_ = std::exchange(next_waiters_, {});
  changes_at_start_ = keyspace.statistics().changes;
  memory_at_start_ = keyspace.used_memory();
  reported_us_ = started_us_ = environment_.clock.monotonic_us();
  draft_ = std::make_unique<Draft>(Draft{{keyspace.segment(), environment_.limits.frame}});

  // The disk thread creates the draft, after making sure that `dir` is still this daemon's.
  threads_.post(Threads::kDisk, [this] {
    auto file = [&]() -> Result<disk::Writer> {
      if (Result<> held = environment_.hold_dir(); !held) return held.error();
      return disk::Writer::create(environment_.file_system, draft_path_, disk::FileKind::kSnapshot);
    }();
    if (!file)
      return threads_.post(Threads::kScan, [this, error = file.error()] { clean_up(error); });
    draft_->file = std::move(*file);
    threads_.post(Threads::kScan, [this] { scan_some(); });
  });
}

// ---- On the scan thread ----

void Snapshotter::scan_some() {
  if (cancelled_) return clean_up(Error{"the daemon is stopping"});
  if (spoilt_) return clean_up(Directory::journal_failed());
  SnapshotScan& scan = draft_->scan;
  if (!scan.fill_frame()) {
    return threads_.post(Threads::kLoop, [this, &scan] {
      const bool copied = scan.try_next();
      threads_.post(Threads::kScan, [this, copied] {
        copied ? scan_some() : clean_up(Error{"the segment is damaged; restart larderd"});
      });
    });
  }
  if (const Result<> written = write_frame(); !written) return clean_up(written.error());
  if (scan.done()) return threads_.post(Threads::kLoop, [this] { on_scanned(); });
  threads_.post(Threads::kLoop, [this, bytes = draft_->bytes_scanned] { on_progress(bytes); });
  threads_.post(Threads::kScan, [this] { scan_some(); });
}

Result<> Snapshotter::write_frame() {
  std::string& frame = draft_->scan.frame();
  disk::Writer& file = draft_->file.value();
  Result<> step = frame.empty() ? Result<>() : file.write_frame(frame);
  draft_->bytes_scanned += frame.size();
  frame.clear();
  const bool is_due = draft_->scan.done() || file.unsynced() >= 4 * environment_.limits.sync;
  return step && is_due ? file.sync() : step;
}

// Closing and removing files can take long, so neither the loop nor the journal waits for it.
void Snapshotter::clean_up(const Result<uint64_t>& fingerprint) {
  const uint64_t size = draft_->file ? draft_->file->size() : 0;
  if (!fingerprint && draft_->file) std::ignore = environment_.file_system.remove(draft_path_);
  draft_.reset();
  threads_.post(Threads::kLoop, [this, fingerprint, size] { end(fingerprint, size); });
}

// ---- Back on the loop ----

void Snapshotter::on_progress(uint64_t bytes_scanned) {
  constexpr int64_t kReportIntervalUs = 1'000'000;
  const double share = static_cast<double>(bytes_scanned) /
                       static_cast<double>(std::max(bytes_scanned + 1, memory_at_start_));
  journal_.on_snapshot_progress(share);
  spoilt_ = journal_.has_spoilt_snapshot();
  if (const int64_t now_us = environment_.clock.monotonic_us();
      now_us - reported_us_ >= kReportIntervalUs) {
    reported_us_ = now_us;
    environment_.on_activity(
        fmt::format("saving the snapshot: {}%", static_cast<int>(share * 100)));
  }
}

void Snapshotter::on_scanned() {
  state_ = State::kCommitting;
  journal_.on_snapshot_progress(1);
  if (!journal_.on_snapshot_scanned()) {
    return threads_.post(Threads::kScan, [this] { clean_up(Directory::journal_failed()); });
  }
  // Store the order of the tables as it is at the end of the scan. The scan may have seen writes
  // made after a SWAPDB, and a backup has no journal from which to replay the swap.
  header_.order = engine_.keyspace().segment().order;
  header_.keys = draft_->scan.keys();
  if (draft_->scan.has_collections()) header_.version = disk::kVersionWithCollections;
  if (const SnapshotScan::LeftOut& left_out = draft_->scan.left_out(); left_out.keys != 0) {
    log::warning(
        "the snapshot leaves out {} of the large collections, such as {}, which were replaced "
        "faster than they could be read; {}",
        left_out.keys, quote(left_out.example),
        header_.has_journal != 0 ? "the journal has them, but a backup made now does not"
                                 : "save again when they are replaced less often");
  }
  header_.access_clock = engine_.evictor().tracker().now();
  threads_.post(Threads::kDisk, [this, header = header_] {
    OwnFiles& own_files = OwnFiles::in(engine_.keyspace().segment());
    own_files.announce_snapshot(header.created_ms);
    const Result<uint64_t> fingerprint =
        directory_.commit_snapshot(draft_->file.value(), header, draft_->replaced_files);
    // Even a commit that fails may have given the snapshot its name.
    own_files.set(directory_.files());
    threads_.post(Threads::kScan, [this, fingerprint] { clean_up(fingerprint); });
  });
}

void Snapshotter::end(const Result<uint64_t>& fingerprint, uint64_t file_size) {
  state_ = State::kIdle;
  ended_us_ = environment_.clock.monotonic_us();
  statistics_.last_duration_ms = (ended_us_ - started_us_) / 1000;
  if (reported_us_ != started_us_) environment_.on_activity("");
  if (fingerprint) {
    log::notice("saved {} keys, {}, in {} ms", header_.keys, human_size(file_size),
                statistics_.last_duration_ms);
    statistics_.error.clear();
    statistics_.last_save_ms = header_.created_ms;
    statistics_.changes_at_save = changes_at_start_;
    ++statistics_.saves;
    on_saved_(*fingerprint);
  } else {
    if (statistics_.error != fingerprint.error().message && !cancelled_) {
      log::error("cannot save: {}", fingerprint.error().message);
    }
    statistics_.error = fingerprint.error().message;
  }
  journal_.on_snapshot_ended(fingerprint ? Result(file_size) : fingerprint.error());

  const std::string error = statistics_.error;
  for (const auto& waiter : std::exchange(waiters_, {})) {
    if (const auto completion = waiter.lock()) {
      completion->complete(fingerprint ? commands::Reply{}
                                       : commands::failure(shm::Status::kUnavailable, error));
    }
  }
  if (state_ == State::kIdle && !next_waiters_.empty() && !cancelled_) begin();
}

}  // namespace larder::persist
