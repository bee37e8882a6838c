#include "client/src/session_link.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "client/src/thread_state.hpp"

namespace larder::client {
namespace {

// About a millisecond of copying, after which the event loop's other work has a turn.
constexpr int kPacketsAtOnce = 64;

Status no_descriptor() {
  return fail(Status::kUnavailable, {"cannot set up a session's descriptor: ", errno_text(errno),
                                     "; raise the limit on open files"});
}

}  // namespace

Status SessionLink::open_descriptor() {
  poll_set_ = shm::Fd(epoll_create1(EPOLL_CLOEXEC));
  timer_ = shm::Fd(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  return poll_set_ && timer_ ? watch(timer_.get()) : no_descriptor();
}

Status SessionLink::watch(int fd) const {
  epoll_event event{EPOLLIN, {}};
  return epoll_ctl(poll_set_.get(), EPOLL_CTL_ADD, fd, &event) == 0 ? Status::kOk : no_descriptor();
}

bool SessionLink::is_in_forked_child() const {
  ThreadState::notice_fork();
  return handle_.forks() != forks_;
}

void SessionLink::wake_by(Clock::time_point time) {
  if (time < due_) wake_at(time);
}

// Setting the timer also clears its earlier expiry, so the timer never needs to be read.
void SessionLink::wake_at(Clock::time_point time) {
  due_ = time;
  itimerspec setting{};
  if (time != Clock::time_point::max()) setting.it_value = to_timespec(time.time_since_epoch());
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

Status SessionLink::connect(bool& may_come_later) {
  std::unique_lock lock(process_lock());
  Status status = Status::kOk;
  if (!is_dialled()) {
    handle_.detach_if_withdrawn();
    handle_.detach_if_descriptors_closed();
    if (sender_ == nullptr) sender_ = handle_.open_sender(shm::kSessions);
    if (sender_ == nullptr) return Status::kUnavailable;
    status = handle_.dial_or_explain(*sender_, may_come_later);
    if (status != Status::kOk) return status;
    status = watch(sender_->socket());
  } else if (sender_->has_packet()) {
    status = handle_.take_welcome(*sender_, may_come_later);
    const Attachment& attachment = handle_.attachment();
    control_ = attachment.segment_id == sender_->segment_id() ? attachment.control : nullptr;
    has_finished_ = false;
  }
  lock.unlock();
  if (status != Status::kOk) close();
  return status;
}

bool SessionLink::takes_requests() {
  if (has_finished_) return false;
  if (control_ != nullptr && control_->daemon_present() &&
      control_->epoch.load(std::memory_order_relaxed) == sender_->epoch() &&
      sender_->channel().closed.load(std::memory_order_relaxed) == 0) {
    return true;
  }
  // The page is only a hint, so a daemon that is still there is asked to hang up.
  sender_->finish();
  has_finished_ = true;
  return false;
}

SessionLink::News SessionLink::receive(const OnReply& on_reply) {
  for (int packets = 0; packets < kPacketsAtOnce; ++packets) {
    const ssize_t size = recv(sender_->socket(), packet_.data(), packet_.size(), MSG_DONTWAIT);
    if (size > 0) {
      take_packet({packet_.data(), static_cast<size_t>(size)}, on_reply);
    } else if (size < 0 && errno == EAGAIN) {
      return packets == 0 ? News::kNone : News::kHeard;
    } else if (size == 0 || errno != ECONNRESET) {
      // A reset only says that the daemon left signals unread. Its last packets come after it.
      return News::kHungUp;
    }
  }
  // An owner that polls for edges would not hear of the rest.
  wake_at(Clock::now());
  return News::kHeard;
}

void SessionLink::take_packet(std::string_view packet, const OnReply& on_reply) {
  for (shm::ReplyPart part{}; packet.size() >= sizeof part;) {
    packet.remove_prefix(packet.copy(reinterpret_cast<char*>(&part), sizeof part));
    const std::string_view bytes = packet.substr(0, part.length);
    packet.remove_prefix(bytes.size());
    try {
      if (part.offset == 0) {
        unfinished_number_ = part.number;
        std::string().swap(unfinished_);
        unfinished_.reserve(part.size);
      }
      // A daemon that is stopping leaves out the packets that the socket has no room for.
      if (part.number != unfinished_number_ || part.offset != unfinished_.size()) continue;
      unfinished_ += bytes;
      if (unfinished_.size() == part.size) on_reply(part, std::exchange(unfinished_, {}));
    } catch (const std::bad_alloc&) {
      unfinished_number_ = 0;  // its request will time out
    }
  }
}

bool SessionLink::take_progress() {
  if (!is_welcomed()) return false;
  const uint64_t progress = sender_->progress();
  return std::exchange(progress_, progress) != progress;
}

void SessionLink::close() {
  if (sender_ == nullptr || is_in_forked_child()) return;
  // Closing the socket would not take it out of the set while a new child still has a copy.
  epoll_ctl(poll_set_.get(), EPOLL_CTL_DEL, sender_->socket(), nullptr);
  unfinished_number_ = progress_ = 0;
  const std::lock_guard lock(process_lock());
  handle_.release_sender(std::exchange(sender_, nullptr));
}

}  // namespace larder::client
