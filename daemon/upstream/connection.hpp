// One connection to a server: it logs in, sends commands in order, and hands each its reply.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "daemon/commands/engine.hpp"
#include "daemon/commands/request.hpp"
#include "daemon/upstream/reply_parser.hpp"
#include "daemon/upstream/socket.hpp"

namespace larder::upstream {

using Command = std::vector<std::string>;
using OnReply = std::function<void(Value)>;

// An upstream's error, cut short and escaped.
std::string describe_error(const Value& error);
// Whether the connection has failed, and made this error in place of the server's reply. Its status
// is then kOutcomeUnknown if the command may have gone out, and otherwise kUnavailable.
inline bool is_lost(const Value& reply) {
  return reply.kind == Value::kError && reply.integer != 0;
}

class Connection;

// What the connections of one link share. It outlives them.
class LinkContext {
 public:
  LinkContext(EventLoop& event_loop, commands::Engine& cache, const config::Upstream& upstream,
              Certificates loaded)
      : loop(event_loop), engine(cache), settings(upstream), certificates(std::move(loaded)) {}
  ~LinkContext();

  // Sends what has been queued, and reports failures and silence. These happen here, between
  // events, so that no handler is called from within an object that it may destroy.
  void step();
  int64_t due_us() const;
  bool is_resolving() const { return !resolving_.empty(); }

  int64_t now_us() const { return engine.clock().monotonic_us(); }
  int64_t max_stale_us() const { return std::chrono::microseconds(settings.max_stale).count(); }
  // The time from one probe to the next.
  int64_t probe_interval_us() const;
  // How long a server that owes a reply may be silent.
  int64_t patience_us() const;
  // Before connecting again, after so many failures in a row.
  static int64_t retry_pause_us(size_t failures);

  // Closes each connection that was tied to a server with a run_id other than this one.
  void close_connections_to_other_servers(const std::string& run_id);
  void close_connections_to(const Endpoint& endpoint, std::string_view cause);

  EventLoop& loop;
  commands::Engine& engine;
  const config::Upstream& settings;
  const Certificates certificates;

 private:
  friend Connection;

  size_t reply_memory_ = 0;
  std::unordered_set<Connection*> all_;
  std::vector<std::shared_ptr<Connection>> due_;
  std::vector<std::shared_ptr<Connection>> resolving_;
  int64_t next_check_us_ = 0;
};

class Connection final : public std::enable_shared_from_this<Connection>, private Socket::Listener {
 public:
  struct Terms {
    Socket::Target target;
    int protocol = 2;
    int64_t patience_us = 0;
    size_t window = SIZE_MAX;  // commands in flight
    bool is_sentinel = false;
    bool only_reads = false;
    bool asks_run_id = false;
    // The run_id of the server that it must reach. If a load balancer gives it another
    // server, it dials again.
    std::optional<std::string> run_id{};
  };

  enum class Expect : uint8_t {
    kReply,
    kReplyAtAnyTime,  // the command may block
    kPushes,          // its reply is then an error, or kNothing
  };

  static std::shared_ptr<Connection> open(LinkContext& context, Terms terms);
  // Use open().
  Connection(LinkContext& context, Terms terms);
  ~Connection() override;

  // `on_reply` is called exactly once, and never from within this call.
  void send(const Command& command, OnReply on_reply, Expect expect = Expect::kReply);
  // The same, but ahead of those that wait for room in the window.
  void send_first(const Command& command, OnReply on_reply);
  // Sends a command that must succeed. If it does not, the connection fails, and no later
  // command has an effect.
  void require(const Command& command);
  // These two apply to the commands that are sent afterwards.
  void select(int database);
  void speak(int protocol);
  // After a SELECT that select() did not send.
  void forget_database() { database_ = -1; }
  void set_window(size_t commands) { terms_.window = commands; }

  // Makes the server give up the commands that block, as it does when their client hangs up.
  void end_output();
  // Stops reading, or goes on.
  void pause(bool pauses);
  void fail(std::string_view cause);

  bool is_usable() const { return failure_.empty() && !ends_output_; }
  bool is_idle() const { return sent_.empty() && waiting_.empty(); }
  bool is_blocked() const { return blocking_ != 0; }
  const Endpoint& endpoint() const { return terms_.target.endpoint; }
  // These two are known once a command has had its reply.
  const std::string& address() const { return socket_->address(); }
  const std::optional<std::string>& run_id() const { return run_id_; }

  OnReply on_push;
  // Called before the commands that the failure leaves unanswered get their errors.
  std::function<void(const std::string& failure)> on_failure;

 private:
  friend LinkContext;

  struct Request {
    OnReply on_reply;
    Expect expect = Expect::kReply;
    bool holds_back = false;  // those behind it wait for its reply
    std::string bytes{};      // while it waits
  };

  // connection.cpp
  void on_progress() override { last_progress_us_ = context_.now_us(); }
  void on_bytes(std::string_view bytes) override;
  void on_closed(std::string_view cause) override;
  void on_reply(Value reply);
  void enqueue(const Command& command, Request request);
  void transmit(const Command& command, Request request);
  void note_sent(Request request);
  bool has_room() const { return greeted_ && !held_back_ && sent_.size() < terms_.window; }
  void schedule();
  void step();
  void check_silence(int64_t now_us);

  // greeting.cpp
  void dial();
  void log_in();
  void on_hello(const Value& reply);
  void on_info(const Value& reply);

  LinkContext& context_;
  Terms terms_;
  std::shared_ptr<Connection> self_;  // set while it owes replies, so that its owner may drop it
  std::optional<Socket> socket_;
  std::optional<ReplyParser> parser_;
  std::deque<Request> waiting_;
  std::deque<Request> sent_;
  std::optional<Value> refusal_;  // an error for the first of `sent_`, if that expects pushes
  size_t blocking_ = 0;
  int database_ = 0;
  int protocol_;
  std::optional<std::string> run_id_;
  std::string failure_;
  int64_t last_progress_us_ = 0;
  int dials_ = 0;
  bool must_dial_ = true;
  bool greeted_ = false;
  bool held_back_ = false;
  bool ends_output_ = false;
  bool scheduled_ = false;
};

// Finds a field in a map, or in the flat array that RESP2 makes of a map. Null if it is not there.
const Value* find_field(const Value& map, std::string_view name);
// Finds a field's value in the text of INFO. Empty if it is not there.
std::string_view info_field(std::string_view info, std::string_view name);

}  // namespace larder::upstream
