#include "client/src/thread_state.hpp"

#include <cstring>

#include "shm/operations.hpp"

namespace larder::client {
namespace {

using namespace std::chrono_literals;
using Wait = Sender::Wait;

constexpr auto kRedialPause = 2ms;

Status explain_dial_failure(int error, const std::string& socket) {
  switch (error) {
    case EACCES:
    case EPERM:
      return fail(Status::kPermissionDenied,
                  {"no permission to use ", socket,
                   "; join the socket's group, or change the daemon's socket-mode"});
    case ENAMETOOLONG:
      return fail(Status::kInvalidArgument, {"the socket's path is over 107 bytes: ", socket});
    case EPROTOTYPE:
      return fail(Status::kIncompatible, {socket, " is not larderd's socket for linked clients"});
    case ENOENT:
    case ECONNREFUSED:
      return fail(Status::kUnavailable, {"no daemon is listening on ", socket,
                                         "; start larderd, or set LARDER_SOCKET to its socket"});
    default:
      return fail(Status::kUnavailable, {"cannot connect to ", socket, ": ", errno_text(error)});
  }
}

Status timed_out(Status status) {
  return fail(status, {"timed out waiting for the daemon, and the request ",
                       status == Status::kUnavailable ? "was not applied" : "may still be applied",
                       "; check that larderd is running, or raise the timeout"});
}

bool is_failure(Status status) {
  return status != Status::kOk && status != Status::kMiss && status != Status::kBufferTooSmall &&
         status != Status::kConditionFailed;
}

}  // namespace

ThreadState::ThreadState(Handle& handle, const volatile char* not_forked)
    : not_forked_(not_forked),
      handle_(&handle),
      toucher_(Deadline::Clock::now().time_since_epoch().count() ^ (uint64_t(gettid()) << 40)) {}

// ---- Attaching. Links are opened and closed under the process lock, so that fork() sees them all.
// ----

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

bool ThreadState::may_read_without_daemon() {
  const Deadline::Clock::time_point now = Deadline::Clock::now();
  if (now < next_recheck_) return true;
  if (!view_.may_be_served_again()) return false;
  next_recheck_ = now + std::chrono::microseconds(shm::kRecheckUs);
  return true;
}

Status ThreadState::refresh() {
  std::unique_lock lock(process_lock());
  // A forked child is where programs close descriptors that are not theirs.
  if (!handle().has_opened_a_sender()) handle().detach_if_descriptors_closed();
  handle().follow_page_in_segment();
  for (Deadline deadline = handle().deadline();;) {
    const Attachment attachment = handle().attachment();
    const uint64_t epoch = attachment.control != nullptr ? attachment.control->epoch.load() : 0;
    if (attachment.is_current()) {
      if (const Status found = find_place_for_reports(epoch); found != Status::kOk) return found;
      view_ = attachment;
      epoch_ = epoch;
      return Status::kOk;
    }
    view_ = {};
    handle().detach_if_withdrawn();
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

Status ThreadState::connect(Deadline& deadline, bool patient) {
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
    if (!sender_->wait_for_hang_up(deadline)) return timed_out(Status::kUnavailable);
  }

  std::unique_lock lock(process_lock());
  handle().detach_if_withdrawn();
  handle().detach_if_descriptors_closed();
  if (sender_ == nullptr || (sender_->dialled() && sender_->hung_up())) {
    if (const Status renewed = renew_sender(); renewed != Status::kOk) return renewed;
  }
  if (!sender_->dialled()) {
    if (const int error = handle().dial(*sender_)) {
      may_come_later = error == ENOENT || error == ECONNREFUSED || error == EAGAIN ||
                       error == EPIPE || error == ECONNRESET;
      return explain_dial_failure(error, handle().socket());
    }
  }
  lock.unlock();
  if (!sender_->wait_for_packet(deadline)) return timed_out(Status::kUnavailable);

  lock.lock();
  shm::Welcome welcome{.magic = 0, .refusal = {}};
  shm::PassedFds fds;
  Status status = Status::kOk;
  if (!sender_->receive_welcome(welcome, fds)) {
    may_come_later = true;
    status = fail(Status::kUnavailable, {"the daemon went away; check larderd's log"});
  } else if (welcome.magic != shm::kHandshakeMagic) {
    status = fail(Status::kIncompatible, {handle().socket(), " is not larderd's socket"});
  } else if (welcome.status != Status::kOk) {
    status = fail(welcome.status, {welcome.refusal.view()});
  } else {
    status = handle().attach(welcome, fds);
  }
  if (status != Status::kOk) {
    drop_sender();
    return status;
  }
  sender_->accept_welcome(welcome);
  if (handle().attachment().segment_id == welcome.segment_id) {
    view_ = handle().attachment();
    epoch_ = welcome.epoch;
  }
  return Status::kOk;
}

// ---- Requests ----

Status ThreadState::call(Call call, Answer& answer, Deadline deadline) {
  call.record.database = static_cast<uint8_t>(handle().options().database);
  const shm::OpTraits traits = shm::traits_of(call.record.op);
  const bool may_resend = traits.resend == shm::OpTraits::kResend || call.only_reads;
  const Status unknown = may_resend ? Status::kUnavailable : Status::kOutcomeUnknown;
  for (bool hung_up = false;;) {
    if (hung_up && deadline.passed()) return timed_out(Status::kUnavailable);
    if (hung_up || !connected()) [[unlikely]] {
      if (const Status status = connect(deadline, /*patient=*/true); status != Status::kOk) {
        return status;
      }
    }
    // An older daemon might do part of the request, and say nothing of the rest.
    if (((traits.needs | call.needs) & ~sender_->daemon_features()) != 0) [[unlikely]] {
      return fail(Status::kIncompatible, {"this call needs a later daemon; upgrade larderd"});
    }
    const Wait sent = sender_->send(call, deadline);
    if (sent == Wait::kTimedOut) return timed_out(Status::kUnavailable);
    hung_up = sent == Wait::kHungUp;
    if (hung_up) continue;
    if ((call.record.flags & shm::kPost) != 0) return Status::kOk;

    const Wait replied = sender_->await_reply(deadline);
    if (replied == Wait::kTimedOut) return timed_out(unknown);
    hung_up = replied == Wait::kHungUp;
    if (!hung_up) {
      const Status status = read_answer(answer, deadline);
      if (status != Status::kOutcomeUnknown) return status;
      // The daemon gives up a long reply if its client is slow while others wait.
      if (!(shm::only_reads(call.record.op) || call.only_reads) || deadline.passed())
        return unknown;
    } else if (!may_resend && sender_->may_have_applied()) {
      return fail(unknown, {"the daemon died while applying the request; read the key to learn "
                            "whether it took effect"});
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
