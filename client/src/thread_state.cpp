#include "client/src/thread_state.hpp"

#include <cstring>

#include "shm/operations.hpp"

namespace larder::client {

using Wait = Sender::Wait;

ThreadState::ThreadState(Handle& handle, const volatile char* not_forked)
    : not_forked_(not_forked),
      handle_(&handle),
      toucher_(Deadline::Clock::now().time_since_epoch().count() ^ (uint64_t(gettid()) << 40)) {}

// ---- Attaching ----
// Links are opened and closed under the process lock, so that fork() sees them all.

void ThreadState::drop_sender() {
  if (sender_ != nullptr) handle().release_sender(std::exchange(sender_, nullptr));
  if (slot_) handle().give_back(std::exchange(slot_, {}));
  view_ = {};
  reports_ = {};
}

Status ThreadState::renew_sender() {
  drop_sender();
  sender_ = handle().open_sender();
  if (sender_ == nullptr) return Status::kUnavailable;
  reports_ = shm::reports_in(sender_->channel(), 0);
  return Status::kOk;
}

// The segment is enough to read from, so this waits for no daemon.
Status ThreadState::find_place_for_reports(uint64_t epoch) {
  if (sender_ == nullptr && handle().has_opened_a_sender()) {
    drop_sender();
    slot_ = handle().take_reader_slot(epoch);
    if (!slot_) return Status::kUnavailable;
    reports_ = shm::reports_in(slot_.sender->channel(), slot_.index);
  } else if (sender_ == nullptr || (sender_->epoch() != epoch && sender_->hung_up())) {
    if (const Status renewed = renew_sender(); renewed != Status::kOk) return renewed;
    handle().dial(*sender_);
  }
  return Status::kOk;
}

shm::RecordingSlot& ThreadState::recording_slot() const {
  return slot_ ? shm::recording_slot_in(slot_.sender->channel(), shm::kReaderSlots, slot_.index)
               : shm::recording_slot_in(sender_->channel(), shm::kClientFeatures, 0);
}

bool ThreadState::may_read_without_daemon() {
  const Deadline::Clock::time_point now = Deadline::Clock::now();
  if (now < next_recheck_) return true;
  if (!view_.may_be_served_again()) return false;
  next_recheck_ = now + std::chrono::microseconds(shm::kRecheckUs);
  return true;
}

void ThreadState::check_attachment() {
  // A forked child is where programs close descriptors that are not theirs.
  if (!handle().has_opened_a_sender()) handle().detach_if_descriptors_closed();
  handle().follow_page_in_segment();
}

// Empty if the handle has no current attachment, which only a daemon can give it.
std::optional<Status> ThreadState::adopt_attachment() {
  const Attachment attachment = handle().attachment();
  const uint64_t epoch = attachment.control != nullptr ? attachment.control->epoch.load() : 0;
  view_ = {};
  if (!attachment.is_current()) {
    handle().detach_if_withdrawn();
    return std::nullopt;
  }
  if (const Status found = find_place_for_reports(epoch); found != Status::kOk) return found;
  view_ = attachment;
  epoch_ = epoch;
  return Status::kOk;
}

bool ThreadState::refresh_without_waiting() {
  const std::lock_guard lock(process_lock());
  check_attachment();
  return adopt_attachment() == Status::kOk;
}

Status ThreadState::refresh() {
  std::unique_lock lock(process_lock());
  check_attachment();
  for (Deadline deadline = handle().deadline();;) {
    if (const std::optional<Status> adopted = adopt_attachment()) return *adopted;
    lock.unlock();
    if (const Status status = connect(deadline, /*patient=*/false); status != Status::kOk) {
      return status;
    }
    lock.lock();
    if (!handle().attachment().is_current() && deadline.passed()) {
      return timed_out(Status::kUnavailable);
    }
  }
}

bool ThreadState::connected() const {
  return view_.control != nullptr && sender_ != nullptr && sender_->epoch() == epoch_ &&
         view_.control->epoch.load(std::memory_order_relaxed) == epoch_ &&
         view_.control->daemon_present() &&
         sender_->channel().closed.load(std::memory_order_relaxed) == 0;
}

Status ThreadState::give_up(Status status, const Deadline& deadline) const {
  // A shorter wait says little about the daemon.
  if (deadline.length() >= handle().options().timeout()) handle().note_timeout();
  return timed_out(status);
}

Status ThreadState::connect(Deadline& deadline, bool patient) {
  if (handle().is_daemon_silent()) return still_silent();
  patient &= !handle().options().fail_fast;
  for (;;) {
    bool may_come_later = false;
    const Status status = try_connect(deadline, may_come_later);
    if (status == Status::kOk || !may_come_later || !patient || deadline.passed()) return status;
    deadline.nap(kRedialPause);
  }
}

Status ThreadState::try_connect(Deadline& deadline, bool& may_come_later) {
  // The old daemon may still be applying this thread's posts, which must not be overtaken.
  const bool spent = sender_ != nullptr && sender_->epoch() != 0;
  if (spent) {
    sender_->finish();
    if (!sender_->wait_for_hang_up(deadline)) return give_up(Status::kUnavailable, deadline);
  }

  std::unique_lock lock(process_lock());
  handle().detach_if_withdrawn();
  handle().detach_if_descriptors_closed();
  if (sender_ == nullptr || (sender_->dialled() && sender_->hung_up())) {
    if (const Status renewed = renew_sender(); renewed != Status::kOk) return renewed;
  }
  if (!sender_->dialled()) {
    const Status dialled = handle().dial_or_explain(*sender_, may_come_later);
    if (dialled != Status::kOk) return dialled;
  }
  lock.unlock();
  if (!sender_->wait_for_packet(deadline)) return give_up(Status::kUnavailable, deadline);

  lock.lock();
  if (const Status status = handle().take_welcome(*sender_, may_come_later);
      status != Status::kOk) {
    drop_sender();
    return status;
  }
  if (handle().attachment().segment_id == sender_->segment_id()) {
    view_ = handle().attachment();
    epoch_ = sender_->epoch();
  }
  return Status::kOk;
}

// ---- Requests ----

Status ThreadState::call(Call call, Answer& answer, Deadline deadline) {
  call.record.database = static_cast<uint8_t>(handle().options().database);
  const shm::OpTraits traits = shm::traits_of(call.record.op);
  const bool may_resend = traits.resend == shm::OpTraits::kResend || call.only_reads;
  const Status unknown = may_resend ? Status::kUnavailable : Status::kOutcomeUnknown;
  if (handle().is_daemon_silent()) [[unlikely]] {
    return still_silent();
  }
  for (bool hung_up = false;;) {
    if (hung_up && deadline.passed()) return timed_out(Status::kUnavailable);
    if (hung_up || !connected()) [[unlikely]] {
      if (const Status status = connect(deadline, /*patient=*/true); status != Status::kOk) {
        return status;
      }
    }
    // An older daemon might do part of the request, and say nothing of the rest.
    if (((traits.needs | call.needs) & ~sender_->daemon_features()) != 0) [[unlikely]] {
      return needs_later_daemon();
    }
    const Wait sent = sender_->send(call, deadline);
    if (sent == Wait::kTimedOut) return give_up(Status::kUnavailable, deadline);
    hung_up = sent == Wait::kHungUp;
    if (hung_up) continue;
    if ((call.record.flags & shm::kPost) != 0) return Status::kOk;

    const Wait replied = sender_->await_reply(deadline);
    if (replied == Wait::kTimedOut) return give_up(unknown, deadline);
    hung_up = replied == Wait::kHungUp;
    if (!hung_up) {
      const Status status = read_answer(answer, deadline);
      if (status != Status::kOutcomeUnknown) return status;
      // The daemon gives up a long reply if its client is slow while others wait.
      if (!(shm::only_reads(call.record.op) || call.only_reads) || deadline.passed())
        return unknown;
    } else if (!may_resend && sender_->may_have_applied()) {
      return died_while_applying();
    }
  }
}

void ThreadState::tell(Call call, Deadline for_room) {
  // Not flagged as a post, so sync() does not answer for it. Its reply is never read.
  if (connected()) sender_->send(call, for_room);
}

Status ThreadState::read_answer(Answer& answer, Deadline& deadline) {
  const shm::Mailbox& mailbox = sender_->channel().mailbox;
  const auto piece = [&](size_t left) {
    return std::string_view(mailbox.data.data(), std::min(left, mailbox.data.size()));
  };
  const Status status = mailbox.status;
  if (is_failure(status)) return fail(status, {piece(mailbox.size)});
  answer.integer = mailbox.integer;
  answer.deadline = mailbox.deadline;
  answer.size = status == Status::kBufferTooSmall ? mailbox.integer : mailbox.size;
  if (status != Status::kOk) return status;
  if (answer.text != nullptr) {
    answer.text->resize(answer.size);
    answer.buffer = *answer.text;
  }
  if (answer.size > answer.buffer.size()) return Status::kBufferTooSmall;

  for (size_t copied = 0;;) {
    copied += piece(answer.size - copied).copy(answer.buffer.data() + copied, answer.size - copied);
    if (copied == answer.size) return Status::kOk;
    Call more{{.op = shm::Op::kMore, .amount = static_cast<int64_t>(copied)}};
    if (sender_->send(more, deadline) != Wait::kDone ||
        sender_->await_reply(deadline) != Wait::kDone || mailbox.status != Status::kOk) {
      return fail(Status::kOutcomeUnknown, {"the request was applied, but its long reply was cut "
                                            "off; check larderd, or raise the timeout"});
    }
  }
}

}  // namespace larder::client
