#include "daemon/persist/disk_thread.hpp"

#include <future>

#include "daemon/persist/files.hpp"

namespace larder::persist {

using namespace std::chrono_literals;

DiskThread::DiskThread(std::string dir, uint64_t next_journal, Reports reports)
    : dir_(std::move(dir)),
      reports_(std::move(reports)),
      next_journal_(next_journal),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

DiskThread::~DiskThread() { drain(); }

void DiskThread::post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  has_tasks_.notify_one();
}

void DiskThread::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    has_tasks_.wait_until(lock, stop, sync_due_.value_or(Clock::now() + 1h),
                          [&] { return !tasks_.empty(); });
    // All that has gathered during the last fsync shares the next one.
    std::deque<std::function<void()>> tasks = std::exchange(tasks_, {});
    lock.unlock();
    for (; !tasks.empty(); tasks.pop_front()) tasks.front()();
    if (sync_due_ && Clock::now() >= *sync_due_) sync_journal();
  }
}

void DiskThread::drain() {
  const auto drained = std::make_shared<std::promise<void>>();
  post([this, drained] {
    sync_journal();
    drained->set_value();
  });
  drained->get_future().wait();
}

void DiskThread::check(const Result<>& outcome) {
  if (outcome) return;
  journal_.reset();
  sync_due_.reset();
  reports_.on_journal_failure(outcome.error());
}

void DiskThread::sync_journal() {
  if (!std::exchange(sync_due_, std::nullopt) || !journal_) return;
  check(journal_->sync());
  if (journal_) reports_.on_durable(written_ticket_);
}

void DiskThread::begin_journal(int64_t now_ms) {
  post([this, now_ms] {
    if (journal_ && last_journal_is_empty_) return;
    // If this fails, the loop will start again with a new file and a new snapshot.
    const bool was_open = journal_.has_value();
    sync_journal();
    if (journal_.has_value() == was_open) check(open_journal(now_ms));
  });
}

Result<> DiskThread::open_journal(int64_t now_ms) {
  // A later file must not outlive a power cut that takes the end of an earlier one, which a killed
  // daemon may have left unsynced.
  const std::string previous = journal_path(dir_, next_journal_ - 1);
  if (!journal_ && access(previous.c_str(), F_OK) == 0) std::ignore = disk::sync_path(previous);

  // Retrying on a full disk must not pile up empty files.
  const uint64_t number = next_journal_ - (last_journal_is_empty_ ? 1 : 0);
  const std::string path = journal_path(dir_, number);
  Result<disk::Writer> writer = disk::Writer::create(draft_of(path), disk::FileKind::kJournal);
  if (!writer) return writer.error();
  Result<> step = writer->write_header({.created_ms = now_ms, .journal = number});
  if (step) step = writer->sync();
  if (step) step = writer->rename(path);
  if (!step) {
    unlink(draft_of(path).c_str());
    return step;
  }
  journal_ = std::move(*writer);
  next_journal_ = number + 1;
  last_journal_is_empty_ = true;
  return {};
}

void DiskThread::append(std::string frame, SharedBytes tail, uint64_t ticket, bool urgent) {
  backlog_ += frame.size() + tail.bytes.size();
  post([this, frame = std::move(frame), tail = std::move(tail), ticket, urgent]() mutable {
    reserve_whole(frame, frame.size() + tail.bytes.size());
    frame += tail.bytes;
    if (journal_) check(journal_->write_frame(frame));
    backlog_ -= frame.size();
    if (!journal_) return;
    last_journal_is_empty_ = false;
    written_ticket_ = ticket;
    sync_due_ =
        std::min(sync_due_.value_or(Clock::time_point::max()), Clock::now() + (urgent ? 0s : 1s));
  });
}

void DiskThread::commit_snapshot(std::shared_ptr<disk::Writer> snapshot, disk::FileHeader header,
                                 bool has_journal, std::function<void(Result<>)> on_done) {
  post([=, this, snapshot = std::move(snapshot), on_done = std::move(on_done)]() mutable {
    sync_journal();
    header.has_journal = has_journal ? 1 : 0;
    header.journal = has_journal ? next_journal_ - 1 : next_journal_;
    Result<> step = snapshot->write_header(header);
    if (has_journal && !journal_) step = Error{"the journal failed while the snapshot was taken"};
    if (step) step = snapshot->sync();
    if (step) step = snapshot->rename(snapshot_path(dir_));
    if (step) remove_journals_before(dir_, header.journal);
    on_done(step);
  });
}

}  // namespace larder::persist
