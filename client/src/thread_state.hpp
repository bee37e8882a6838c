// One thread's use of one handle: its view of the segment, and the sender of its requests.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "client/src/handle.hpp"
#include "client/src/toucher.hpp"

// Initial-exec storage comes from a small reserve, which a module loaded late may find used up.
#ifndef LARDER_TLS_MODEL
#define LARDER_TLS_MODEL "initial-exec"
#endif

namespace larder::client {

// What a request returns, and where its data should go.
struct Answer {
  std::span<char> buffer{};
  std::string* text = nullptr;  // instead of the buffer, for data of any length
  size_t size = 0;
  int64_t integer = 0;
  int64_t deadline = shm::kNoDeadline;
};

class ThreadState {
 public:
  // This thread's state, made at its first call.
  static ThreadState& of(const larder_client& client) {
    ThreadState* first = t_threads;
    if (first != nullptr && *first->not_forked_ != 0 &&
        first->handle_.load(std::memory_order_relaxed) == &client) [[likely]] {
      return *first;
    }
    return find_or_create(client.handle());
  }

  // A fork that ran no handlers is otherwise noticed only by of().
  static void notice_fork();
  static void register_handle(Handle& handle);
  // Ends every thread's state.
  static void forget_handle(Handle& handle);

  bool is_ready_to_read() {
    // Acquire: pairs with ControlFile::enter_service(), which stored segment_id first.
    return view_.control != nullptr &&
           view_.control->epoch.load(std::memory_order_acquire) == epoch_ &&
           (view_.control->daemon_present() || may_read_without_daemon());
  }
  // Makes view() current. It waits only if the segment is new to this process.
  Status ready_to_read() {
    if (is_ready_to_read()) [[likely]] {
      return Status::kOk;
    }
    return refresh();
  }
  // The same, but false rather than wait. The view then has no segment.
  bool try_ready_to_read() { return is_ready_to_read() || refresh_without_waiting(); }
  const Attachment& view() const { return view_; }
  const shm::ReadReports& reports() const { return reports_; }
  shm::RecordingSlot& recording_slot() const;
  Toucher& toucher() { return toucher_; }
  // Meanwhile its reads are left out of a recording, and count as no miss; see shm::kReread.
  void set_rereading(bool is_rereading) { is_rereading_ = is_rereading; }
  bool is_rereading() const { return is_rereading_; }

  // Waits for a daemon's welcome. If `patient`, it also waits for one to start listening.
  Status connect(Deadline& deadline, bool patient);
  // Sends a request to the handle's database and, unless it is a post, waits for the answer.
  Status call(const Call& call, Answer& answer) {
    return this->call(call, answer, handle().deadline());
  }
  Status call(Call call, Answer& answer, Deadline deadline);
  // For a request whose loss nobody need hear of.
  void tell(Call call, Deadline for_room);

 private:
  friend struct Process;

  ThreadState(Handle& handle, const volatile char* not_forked);

  [[gnu::noinline]] static ThreadState& find_or_create(Handle& handle);
  Handle& handle() const { return *handle_.load(std::memory_order_relaxed); }

  [[gnu::noinline, gnu::cold]] bool may_read_without_daemon();
  [[gnu::noinline]] Status refresh();
  [[gnu::noinline]] bool refresh_without_waiting();
  void check_attachment();
  std::optional<Status> adopt_attachment();
  bool connected() const;
  Status give_up(Status status, const Deadline& deadline) const;
  Status find_place_for_reports(uint64_t epoch);
  Status renew_sender();
  void drop_sender();
  Status try_connect(Deadline& deadline, bool& may_come_later);
  Status read_answer(Answer& answer, Deadline& deadline);

  // Most recently used first. Initial-exec, so that finding it is one load even
  // in a shared library.
  [[gnu::tls_model(LARDER_TLS_MODEL)]] static constinit thread_local ThreadState* t_threads;

  const volatile char* not_forked_;
  std::atomic<Handle*> handle_;  // null once the handle has closed
  ThreadState* next_ = nullptr;
  Attachment view_;
  uint64_t epoch_ = 0;
  shm::ReadReports reports_;  // set whenever view_ is; points into one of the next two
  Sender* sender_ = nullptr;
  ReaderSlots::Slot slot_;
  Toucher toucher_;
  Deadline::Clock::time_point next_recheck_;
  bool is_rereading_ = false;
};

}  // namespace larder::client
