#include "daemon/persist/threads.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace larder::persist {
namespace {

using Task = std::function<void()>;

class TaskQueue {
 public:
  void push(Task task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    has_tasks_.notify_one();
  }

  std::deque<Task> take_all() {
    const std::lock_guard lock(mutex_);
    return std::exchange(tasks_, {});
  }

  void run_until(const std::stop_token& stop) {
    for (;;) {
      std::unique_lock lock(mutex_);
      has_tasks_.wait(lock, stop, [&] { return !tasks_.empty(); });
      if (stop.stop_requested()) return;
      const Task task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
    }
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any has_tasks_;
  std::deque<Task> tasks_;
};

class RealThreads final : public Threads {
 public:
  RealThreads(EventLoop& loop, Fd event)
      : event_(std::move(event)),
        watch_(loop, event_.get(), EPOLLIN, [this](uint32_t) { run_loop_tasks(); }),
        disk_([this](const std::stop_token& stop) { queues_[kDisk].run_until(stop); }),
        scan_([this](const std::stop_token& stop) { queues_[kScan].run_until(stop); }) {}

  void post(Name thread, Task task) override {
    queues_[thread].push(std::move(task));
    if (thread == kLoop) eventfd_write(event_.get(), 1);
  }

  void wait() override {
    pollfd watched{event_.get(), POLLIN, 0};
    poll(&watched, 1, -1);
    run_loop_tasks();
  }

 private:
  void run_loop_tasks() {
    // Reset the eventfd first, so that a task posted from here on makes it readable again.
    eventfd_t ignored = 0;
    eventfd_read(event_.get(), &ignored);
    for (const Task& task : queues_[kLoop].take_all()) task();
  }

  Fd event_;
  EventLoop::Watch watch_;
  std::array<TaskQueue, 3> queues_;
  // Declared last, so that both threads have ended before any queue is destroyed.
  std::jthread disk_;
  std::jthread scan_;
};

}  // namespace

Result<std::unique_ptr<Threads>> start_threads(EventLoop& loop) {
  Fd event(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (!event) {
    return Error{"cannot create an eventfd: " + describe_errno(errno) +
                 "; raise the limit on open files"};
  }
  return std::unique_ptr<Threads>(std::make_unique<RealThreads>(loop, std::move(event)));
}

}  // namespace larder::persist
