// Each thread owns its ThreadStates, until it exits, their handle closes, or the process forks.
#include <pthread.h>

#include <algorithm>

#include "client/src/thread_state.hpp"

namespace larder::client {

// GCC takes the model from the definition, whatever the declaration says.
[[gnu::tls_model(LARDER_TLS_MODEL)]] constinit thread_local ThreadState* ThreadState::t_threads =
    nullptr;

// Guarded by the process lock, and never destroyed: other threads may outlive main().
struct Process {
  static Process& get() {
    static auto* const process = new Process;
    return *process;
  }

  Process() {
    // The kernel zeroes this page in a child, so even a fork that ran no handler is noticed.
    void* page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED || pthread_key_create(&thread_exit, end_thread) != 0) {
      throw std::bad_alloc();
    }
    madvise(page, 1, MADV_WIPEONFORK);
    not_forked = static_cast<char*>(page);
    *not_forked = 1;
    // A child that kept its parent's sockets would hide the parent's death from the daemon.
    pthread_atfork([] { process_lock().lock(); }, [] { process_lock().unlock(); }, begin_child);
  }

  static void begin_child() {
    new (&process_lock()) std::mutex;
    Process& process = get();
    for (Handle* handle : process.handles) handle->disown_senders();
    for (const ThreadState* thread : process.threads) delete thread;
    process.threads.clear();
    ThreadState::t_threads = nullptr;
    *process.not_forked = 1;
  }

  static void end_thread(void* /*unused*/) {
    notice_fork();
    const std::lock_guard lock(process_lock());
    while (ThreadState::t_threads != nullptr) get().end_thread(ThreadState::t_threads);
  }

  static void notice_fork() {
    if (*get().not_forked == 0) begin_child();
  }

  // Takes it out of this thread's list, at `place`.
  void end_thread(ThreadState*& place) {
    ThreadState* thread = std::exchange(place, place->next_);
    thread->drop_sender();
    std::erase(threads, thread);
    delete thread;
  }

  volatile char* not_forked;
  pthread_key_t thread_exit{};
  std::vector<Handle*> handles;
  std::vector<ThreadState*> threads;
};

void ThreadState::notice_fork() { Process::notice_fork(); }

void ThreadState::register_handle(Handle& handle) {
  Process::notice_fork();
  const std::lock_guard lock(process_lock());
  Process::get().handles.push_back(&handle);
}

void ThreadState::forget_handle(Handle& handle) {
  Process::notice_fork();
  const std::lock_guard lock(process_lock());
  Process& process = Process::get();
  std::erase(process.handles, &handle);
  // Only a thread itself may change its list, so it frees these when it next creates a state.
  for (ThreadState* thread : process.threads) {
    if (thread->handle_ != &handle) continue;
    thread->drop_sender();
    thread->handle_ = nullptr;
  }
}

ThreadState& ThreadState::find_or_create(Handle& handle) {
  Process::notice_fork();
  const auto put_first = [](ThreadState* thread) -> ThreadState& {
    thread->next_ = std::exchange(t_threads, thread);
    return *thread;
  };
  for (ThreadState** place = &t_threads; *place != nullptr; place = &(*place)->next_) {
    if ((*place)->handle_.load(std::memory_order_relaxed) == &handle) {
      return put_first(std::exchange(*place, (*place)->next_));
    }
  }

  const std::lock_guard lock(process_lock());
  Process& process = Process::get();
  for (ThreadState** place = &t_threads; *place != nullptr;) {
    if ((*place)->handle_ == nullptr) {
      process.end_thread(*place);
    } else {
      place = &(*place)->next_;
    }
  }
  std::unique_ptr<ThreadState> thread(new ThreadState(handle, process.not_forked));
  process.threads.push_back(thread.get());
  pthread_setspecific(process.thread_exit, &process);
  return put_first(thread.release());
}

}  // namespace larder::client
