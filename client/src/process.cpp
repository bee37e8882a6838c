// Who owns sessions: each thread its own, until it exits, its handle closes, or the process forks.
#include <pthread.h>

#include <algorithm>

#include "client/src/session.hpp"

namespace larder::client {

// GCC takes the model from the definition, whatever the declaration says.
[[gnu::tls_model(LARDER_TLS_MODEL)]] constinit thread_local Session* Session::t_sessions = nullptr;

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
    for (Handle* handle : process.handles) handle->disown_links();
    for (const Session* session : process.sessions) delete session;
    process.sessions.clear();
    Session::t_sessions = nullptr;
    *process.not_forked = 1;
  }

  static void end_thread(void* /*unused*/) {
    notice_fork();
    const std::lock_guard lock(process_lock());
    while (Session::t_sessions != nullptr) get().end_session(Session::t_sessions);
  }

  static void notice_fork() {
    if (*get().not_forked == 0) begin_child();
  }

  // Takes it out of this thread's list, at `place`.
  void end_session(Session*& place) {
    Session* session = std::exchange(place, place->next_);
    session->drop_link();
    std::erase(sessions, session);
    delete session;
  }

  volatile char* not_forked;
  pthread_key_t thread_exit{};
  std::vector<Handle*> handles;
  std::vector<Session*> sessions;
};

void Session::register_handle(Handle& handle) {
  Process::notice_fork();
  const std::lock_guard lock(process_lock());
  Process::get().handles.push_back(&handle);
}

void Session::forget_handle(Handle& handle) {
  Process::notice_fork();
  const std::lock_guard lock(process_lock());
  Process& process = Process::get();
  std::erase(process.handles, &handle);
  // Another thread's list is its own to change, so it frees these when it next makes a session.
  for (Session* session : process.sessions) {
    if (session->handle_ != &handle) continue;
    session->drop_link();
    session->handle_ = nullptr;
  }
}

Session& Session::find_or_create(Handle& handle) {
  Process::notice_fork();
  const auto put_first = [](Session* session) -> Session& {
    session->next_ = std::exchange(t_sessions, session);
    return *session;
  };
  for (Session** place = &t_sessions; *place != nullptr; place = &(*place)->next_) {
    if ((*place)->handle_.load(std::memory_order_relaxed) == &handle) {
      return put_first(std::exchange(*place, (*place)->next_));
    }
  }

  const std::lock_guard lock(process_lock());
  Process& process = Process::get();
  for (Session** place = &t_sessions; *place != nullptr;) {
    if ((*place)->handle_ == nullptr) {
      process.end_session(*place);
    } else {
      place = &(*place)->next_;
    }
  }
  std::unique_ptr<Session> session(new Session(handle, process.not_forked));
  process.sessions.push_back(session.get());
  pthread_setspecific(process.thread_exit, &process);
  return put_first(session.release());
}

}  // namespace larder::client
