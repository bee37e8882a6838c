// A client as the commands see it, whichever front it came through.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "daemon/commands/progress.hpp"
#include "daemon/commands/statistics.hpp"
#include "daemon/commands/upstream.hpp"

namespace larder::commands {

class Commands;
struct Command;

// A record's reply comes through complete(). A Redis command's is written to out().
class Client : public Completion {
 public:
  // For the router: the requests that await an upstream's replies. Each
  // is numbered by deferred_replies().
  struct Pipeline {
    int database = -1;
    bool fetches = false;  // or else they were forwarded
    size_t bytes = 0;
    uint64_t last = 0;
    uint64_t last_needed = 0;  // the last that no copy could have answered
  };

  // `out` may be a member of the derived class: it is not used here.
  Client(Commands& commands, reply::Buffer& out, std::string_view account_name);

  reply::Buffer& out() const { return out_; }
  Progress& progress() { return progress_; }
  const Progress& progress() const { return progress_; }
  const Accounts::Reference& account() const { return *account_; }
  // A throttled client must wait until the fronts are told of the journal's progress.
  bool is_throttled() const { return progress_.throttle().holds(journal_); }

  // For a command whose reply may come later. Meanwhile the client starts no other request, unless
  // Commands::may_follow() allows it. Replies are passed on in the order of their requests.
  OnValue defer_reply();
  // Calls `start` once every reply before the last deferred one has been passed on.
  void start_in_turn(std::function<void()> start);
  bool awaits_reply() const { return awaited_ != 0; }
  size_t awaited_replies() const { return awaited_; }
  uint64_t deferred_replies() const { return deferred_; }
  // Called when the client will send no more requests.
  void end_input();

  // ---- What a front adds to the checks of a Redis command ----

  // Whether it has given the password, if there is one.
  virtual bool trusted() const { return true; }
  // The error, if the client may not run this command now. Otherwise empty.
  virtual std::string objection(const Command& command) const = 0;
  // `command` is null if it is unknown.
  virtual void reject(const Command* /*command*/, std::string_view error) { out_.error(error); }
  // True if the command is kept for later, and has had its reply.
  virtual bool queue(const Command& /*command*/, Words /*words*/) { return false; }
  virtual bool is_queuing() const { return false; }
  // After a command has read keys, if `tracks_reads` is set.
  virtual void on_read(const Command& /*command*/, Words /*words*/) {}
  // Its command is taking long, and has just got further. A front may use this to keep its
  // client from timing out.
  virtual void report_progress() {}
  // A subscriber in RESP2, which can do little else.
  virtual bool only_listens() const { return false; }
  // These two are for SLOWLOG.
  virtual std::string address() const { return "linked:0"; }
  virtual std::string_view name() const { return account_->name(); }

  // ---- For an upstream ----

  // Whether it is a Redis client.
  virtual bool has_connection() const { return false; }
  virtual int protocol() const { return 2; }
  // These two report on the client's subscriptions and watches at an upstream.
  virtual void on_upstream_push(reply::Value&& /*push*/) {}
  virtual void on_upstream_lost() {}

  std::map<const Upstream*, std::shared_ptr<Forwarder>> forwarders;
  Forwarder* watches_through = nullptr;
  Forwarder* subscribes_through = nullptr;
  Pipeline pipeline;

  int database = 0;
  const Command* last_command = nullptr;
  bool counts_accesses = true;  // see Operations::set_touching()
  bool tracks_reads = false;

 protected:
  void set_account(std::string_view name);
  void count_error(std::string_view error) { statistics_.count_error(*account_, error); }
  // The reply that was deferred. It may come before Commands::execute() has returned.
  virtual void on_late_reply(reply::Value reply) = 0;
  // Work that start_in_turn() has put off waits while this is false, and also once one turn's share
  // of bytes has been passed on. The front must then call pass_on_replies() in a later turn.
  virtual bool takes_replies() const { return true; }
  bool has_paused_replies() const { return has_paused_replies_; }
  void pass_on_replies();
  // Stops or resumes reading this client's replies from its upstreams. They then buffer the
  // replies, as they would have to for a slow client of their own.
  void pause_upstreams(bool pauses);

 private:
  struct Deferred {
    std::optional<reply::Value> reply;
    std::function<void()> start;
  };

  reply::Buffer& out_;
  Statistics& statistics_;
  const JournalProgress& journal_;
  std::optional<Accounts::Reference> account_;
  Progress progress_;
  std::deque<Deferred> deferred_queue_;
  size_t awaited_ = 0;  // deferred_queue_.size(), cached since every command asks for it
  uint64_t deferred_ = 0;
  bool is_passing_on_ = false;
  bool has_paused_replies_ = false;
  bool has_paused_upstreams_ = false;
};

}  // namespace larder::commands
