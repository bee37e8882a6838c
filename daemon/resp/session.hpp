// One Redis client, without its socket: bytes come in, commands run in order, and bytes go out.
#pragma once

#include <deque>
#include <functional>
#include <string>

#include "daemon/commands/commands.hpp"
#include "daemon/resp/output.hpp"
#include "daemon/resp/parser.hpp"
#include "daemon/resp/tracking.hpp"
#include "daemon/resp/watches.hpp"

namespace larder::resp {

using commands::Command;

struct Hub;

// What lies between MULTI and EXEC.
struct CommandQueue {
  // False if it would pass a limit.
  bool add(const Command& command, Words request);
  size_t memory() const { return bytes + words * 2 * sizeof(std::string); }

  bool open = false;
  bool doomed = false;        // a command was refused, so none will run
  int database = 0;           // of the next command
  bool is_forwarded = false;  // it began in a transparent database
  std::vector<commands::QueuedCommand> commands;
  size_t words = 0;
  size_t bytes = 0;
};

// What the front knows of a client's socket.
struct SocketState {
  std::string local_address{};
  int fd = -1;
  bool is_unix = false;
  bool awaits_input = false;
  bool awaits_room = false;
};

class Session : public commands::Client, public pubsub::Subscriber {
 public:
  enum class Replies { kOn, kOff, kSkipNext };

  explicit Session(Hub& hub);
  ~Session() override;

  // ---- For the front ----

  void receive(std::string_view bytes);
  // Runs commands for a short while.
  void work();
  bool can_work() const { return can_run() || (has_paused_replies() && takes_replies()); }
  // A client whose replies are backed up is still read from, since many clients write a whole
  // pipeline before they read. But no input is taken during an unfinished request, because that
  // could move the request's words.
  bool wants_input() const {
    return !closing_ && !progress().under_way() && (starved_ || is_backed_up());
  }
  // Whether every request received so far has been run.
  bool is_idle() const { return closing_ || (starved_ && !awaits_reply()); }

  // The next stretch of what may be sent.
  std::string_view sendable() const;
  void mark_sent(size_t size);
  size_t unsent() const { return output_.unsent(); }
  bool is_backed_up() const;

  // Lets go of the replies that the journal has caught up with.
  void release_replies();
  bool holds_replies() const { return !holds_.empty(); }
  bool waits_for_journal() const { return holds_replies() || is_throttled(); }

  bool closing() const { return closing_; }
  // Why the connection must be closed at once, with nothing more sent. Null if it need not be.
  const char* dropped() const { return dropped_; }
  size_t memory() const;
  void release_spare_memory();

  // ---- For commands ----

  Hub& hub() const { return hub_; }
  Output& output() { return output_; }
  const Output& output() const { return output_; }
  const Parser& parser() const { return parser_; }
  virtual SocketState socket_state() const = 0;
  // Whether the command that is running is this client's.
  bool is_working() const { return working_; }
  int64_t age_in_seconds() const;
  int64_t last_active_ms() const { return last_active_ms_; }
  // A subscription is confirmed even under CLIENT REPLY OFF, since its client waits for that.
  Output& output_for_confirmation() { return muted_ ? begin_message() : output_; }
  bool trusted() const override;
  bool is_subscriber() const { return subscription_count() != 0 || subscribes_through != nullptr; }
  bool only_listens() const override { return !output_.resp3 && is_subscriber(); }
  void reject(const Command* command, std::string_view error) override;

  // Saves a snapshot, and replies once that is done.
  void save();
  void complete(const commands::Reply& saved) override;
  void deliver(Words message) override;
  // Tells the client to drop `key` from its cache, or every key if none is given.
  void invalidate(std::optional<std::string_view> key);

  std::string_view name() const override { return name_; }
  void set_name(std::string_view name);
  void set_replies(Replies replies);
  void unwatch();
  void end_multi();
  void reset();
  void close_after_reply() { closing_ = true; }
  void drop(const char* reason);

  const uint64_t id;
  bool authenticated;
  std::string library_name;
  std::string library_version;
  CommandQueue multi;
  Watcher watcher;
  Tracker tracker;
  bool no_evict = false;

 protected:
  // Called when something outside work() has given the session more to do or to send.
  virtual void wake() = 0;

 private:
  // The output from `offset` on waits for the journal.
  struct Hold {
    uint64_t ticket;
    size_t offset;
  };

  std::string objection(const Command& command) const override;
  bool queue(const Command& command, Words words) override;
  bool is_queuing() const override { return multi.open; }
  void on_read(const Command& command, Words words) override;
  void on_late_reply(reply::Value reply) override;
  bool has_connection() const override { return true; }
  int protocol() const override { return output_.resp3 ? 3 : 2; }
  void on_upstream_push(reply::Value&& push) override;
  void on_upstream_lost() override;
  bool takes_replies() const override { return !closing_ && !is_backed_up(); }

  bool can_run() const {
    return !closing_ && !(held_ && awaits_reply()) && !is_throttled() &&
           (progress().under_way() || (!is_backed_up() && !starved_));
  }
  // Whether a message would land in the middle of a reply.
  bool is_replying() const { return working_ || progress().is_replying(); }
  Output& begin_message();
  // Drops a subscriber that has fallen too far behind. False if the session is closing.
  bool keeps_up_with_messages();
  void run_next();
  bool may_follow();
  void run_request();
  void finish_reply();
  void hold_from(size_t offset);

  Hub& hub_;
  std::string name_;
  Parser parser_;
  Output output_;
  Output messages_;                  // those that came while a reply was being written
  size_t unsent_invalidations_ = 0;  // an upper bound, in bytes
  std::deque<Hold> holds_;
  // A parsed request, or a parse error, that must wait until the earlier replies have come.
  std::optional<Parser::Outcome> held_;
  commands::OnValue saved_;  // for the SAVE under way
  Replies replies_ = Replies::kOn;
  bool muted_ = false;  // for the command under way
  bool working_ = false;
  bool starved_ = true;
  bool closing_ = false;
  const char* dropped_ = nullptr;
  const int64_t created_ms_;
  int64_t last_active_ms_;
};

// In transaction_commands.cpp. Gives the error if the database's upstream rules the command out of
// the open transaction, and otherwise an empty string.
std::string objection_in_transaction(const Session& session, const Command& command);

}  // namespace larder::resp
