// A client and its session, whose descriptor is polled by the loop of the thread that opened them.
#pragma once

#include <utility>

#include "libuv.hpp"
#include "values.hpp"

namespace larder_node {

// JavaScript owns it, and so does the loop until the poll handle has closed. It is closed by
// whichever comes first: the program, the garbage collector, or the end of the thread.
class Connection {
 public:
  // `on_readable` is held weakly except while the connection is busy, so that an idle
  // one can be collected.
  static napi_value open(napi_env env, const char* socket, const larder_options* options,
                         napi_value on_readable) {
    auto owner = std::make_unique<Owner>(std::make_shared<Connection>(env));
    Connection& connection = **owner;
    const napi_value handle = ask(napi_create_external, env, owner.get(), on_collected, nullptr);
    const Owner& shared = *owner.release();
    try {
      check(larder_open(socket, options, &connection.client_));
      check(larder_session_open(connection.client_, &connection.session_));
      connection.watch(shared, on_readable);
    } catch (...) {
      connection.close();
      throw;
    }
    return handle;
  }

  static Connection& of(napi_env env, napi_value handle) {
    return **static_cast<Owner*>(ask<void*>(napi_get_value_external, env, handle));
  }

  explicit Connection(napi_env env) : env_(env) {}

  // These are null once it is closed, which every function of the C API refuses.
  larder_client* client() const { return client_; }
  larder_session* session() const { return session_; }

  const larder_completion* next() { return completion_ = larder_session_next(session_); }
  const larder_completion& completion() const {
    if (completion_ == nullptr) throw Failure{LARDER_INVALID_ARGUMENT, "there is no completion"};
    return *completion_;
  }

  // A busy connection keeps the process running, and itself from being collected.
  void set_busy(bool is_busy) {
    if (session_ == nullptr || std::exchange(is_busy_, is_busy) == is_busy) return;
    ask<uint32_t>(is_busy ? napi_reference_ref : napi_reference_unref, env_, on_readable_);
    (is_busy ? uv_ref : uv_unref)(poll());
  }

  void close() {
    // The loop must forget the descriptor before its number can be used again.
    if (session_ != nullptr && held_by_loop_) uv_close(poll(), on_poll_closed);
    if (on_readable_ != nullptr) napi_delete_reference(env_, std::exchange(on_readable_, nullptr));
    completion_ = nullptr;
    larder_session_close(std::exchange(session_, nullptr));
    larder_close(std::exchange(client_, nullptr));
  }

  uint64_t last_lease = 0;

 private:
  using Owner = std::shared_ptr<Connection>;

  uv_handle_s* poll() const { return reinterpret_cast<uv_handle_s*>(poll_.get()); }

  void watch(const Owner& self, napi_value on_readable) {
    on_readable_ = ask<napi_ref>(napi_create_reference, env_, on_readable, 0);
    poll_ = std::make_unique<std::byte[]>(uv_handle_size(kUvPoll));
    auto* const loop = ask<uv_loop_s*>(napi_get_uv_event_loop, env_);
    if (uv_poll_init(loop, poll(), larder_session_fd(session_)) != 0) {
      throw Failure{LARDER_UNAVAILABLE, "the event loop cannot poll the session's descriptor"};
    }
    held_by_loop_ = self;
    uv_handle_set_data(poll(), this);
    uv_poll_start(poll(), kUvReadable, on_poll_event);
    uv_unref(poll());
    // A worker's loop must have no handles when it ends, and this hook makes Node wait for that.
    check(napi_add_async_cleanup_hook(env_, on_thread_end, this, &cleanup_));
  }

  static void on_poll_event(uv_handle_s* handle, int /*status*/, int /*events*/) {
    const auto& self = *static_cast<Connection*>(uv_handle_get_data(handle));
    const napi_env env = self.env_;
    napi_handle_scope scope = nullptr;
    if (napi_open_handle_scope(env, &scope) != napi_ok) return;
    napi_value function = nullptr;
    napi_value error = nullptr;
    napi_get_reference_value(env, self.on_readable_, &function);
    // This also runs what was waiting for the promises, and an error from that is the program's.
    if (function != nullptr &&
        napi_make_callback(env, nullptr, function, function, 0, nullptr, nullptr) ==
            napi_pending_exception &&
        napi_get_and_clear_last_exception(env, &error) == napi_ok) {
      napi_fatal_exception(env, error);
    }
    napi_close_handle_scope(env, scope);
  }

  static void on_poll_closed(uv_handle_s* handle) {
    const Owner self =
        std::move(static_cast<Connection*>(uv_handle_get_data(handle))->held_by_loop_);
    if (self->cleanup_ != nullptr) napi_remove_async_cleanup_hook(self->cleanup_);
  }

  static void on_thread_end(napi_async_cleanup_hook_handle /*hook*/, void* connection) {
    static_cast<Connection*>(connection)->close();
  }

  static void on_collected(napi_env /*env*/, void* data, void* /*hint*/) {
    const std::unique_ptr<Owner> owner(static_cast<Owner*>(data));
    (*owner)->close();
  }

  const napi_env env_;
  larder_client* client_ = nullptr;
  larder_session* session_ = nullptr;
  const larder_completion* completion_ = nullptr;
  std::unique_ptr<std::byte[]> poll_;
  Owner held_by_loop_;
  napi_ref on_readable_ = nullptr;
  napi_async_cleanup_hook_handle cleanup_ = nullptr;
  bool is_busy_ = false;
};

}  // namespace larder_node
