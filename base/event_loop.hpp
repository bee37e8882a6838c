// Level-triggered epoll. The daemon polls shared memory between events and decides for itself when
// to sleep. So it needs only a wait with a timeout, without the system call that a library would
// spend on re-arming each socket.
#pragma once

#include <sys/epoll.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "base/result.hpp"
#include "shm/fd.hpp"

namespace larder {

using shm::Fd;

class EventLoop {
 public:
  using Handler = std::function<void(uint32_t events)>;

  // Watches a descriptor for as long as the Watch exists. It may be destroyed at any time, even by
  // its own handler, but must be destroyed before the descriptor is closed.
  class Watch {
   public:
    Watch(EventLoop& loop, int fd, uint32_t events, Handler handler);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    // False if the kernel had no room for it.
    bool active() const { return active_; }
    void set_events(uint32_t events);

   private:
    bool control(int operation);

    EventLoop& loop_;
    int fd_;
    uint32_t events_;
    std::unique_ptr<Handler> handler_;
    bool active_;
  };

  static Result<std::unique_ptr<EventLoop>> create();

  // Waits up to `timeout_ms` for events, runs their handlers, and says whether there were any.
  bool poll(int timeout_ms);

 private:
  explicit EventLoop(Fd epoll) : epoll_(std::move(epoll)) {}

  Fd epoll_;
  std::vector<epoll_event> ready_;
  std::vector<std::unique_ptr<Handler>> ended_;  // kept until the handlers now running return
};

}  // namespace larder
