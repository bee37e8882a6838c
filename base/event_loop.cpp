#include "base/event_loop.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

namespace larder {

EventLoop::Watch::Watch(EventLoop& loop, int fd, uint32_t events, Handler handler)
    : loop_(loop),
      fd_(fd),
      events_(events),
      handler_(std::make_unique<Handler>(std::move(handler))),
      active_(control(EPOLL_CTL_ADD)) {}

EventLoop::Watch::~Watch() {
  control(EPOLL_CTL_DEL);
  for (epoll_event& event : loop_.ready_) {
    if (event.data.ptr == handler_.get()) event.data.ptr = nullptr;
  }
  loop_.ended_.push_back(std::move(handler_));
}

void EventLoop::Watch::set_events(uint32_t events) {
  if (std::exchange(events_, events) != events) control(EPOLL_CTL_MOD);
}

bool EventLoop::Watch::control(int operation) {
  epoll_event event{events_, {handler_.get()}};
  return epoll_ctl(loop_.epoll_.get(), operation, fd_, &event) == 0;
}

Result<std::unique_ptr<EventLoop>> EventLoop::create() {
  Fd epoll(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll) return Error{"cannot create an epoll instance: " + describe_errno(errno)};
  return std::unique_ptr<EventLoop>(new EventLoop(std::move(epoll)));
}

bool EventLoop::poll(int timeout_ms) {
  std::array<epoll_event, 256> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout_ms);
  ready_.assign(events.begin(), events.begin() + std::max(count, 0));
  for (const epoll_event& event : ready_) {
    if (event.data.ptr != nullptr) (*static_cast<Handler*>(event.data.ptr))(event.events);
  }
  ready_.clear();
  ended_.clear();
  return count > 0;
}

}  // namespace larder
