// A client as the commands see it, whichever front it came through.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "daemon/commands/progress.hpp"
#include "daemon/commands/statistics.hpp"
#include "daemon/reply/value.hpp"

namespace larder::commands {

class Commands;
struct Command;

// A record's reply comes through complete(). A Redis command's is written to out().
class Client : public Completion {
 public:
  using LateReply = std::function<void(const reply::Value&)>;

  // `out` may be a member of the derived class: it is not used here.
  Client(Commands& commands, reply::Buffer& out, std::string_view account_name);

  reply::Buffer& out() const { return out_; }
  Progress& progress() { return progress_; }
  const Progress& progress() const { return progress_; }
  const Accounts::Reference& account() const { return *account_; }
  // Then it must wait until the fronts are told of the journal's progress.
  bool is_throttled() const { return progress_.throttle().holds(journal_); }

  // For a command whose reply may come later. The client starts no other request meanwhile.
  LateReply defer_reply();
  bool awaits_reply() const { return awaits_reply_; }

  // ---- What a front adds to the checks of a Redis command ----

  // Whether it has given the password, if there is one.
  virtual bool trusted() const { return true; }
  // The error, if the client may not run this command now. Otherwise empty.
  virtual std::string objection(const Command& command) const = 0;
  // `command` is null if it is unknown.
  virtual void reject(const Command* /*command*/, std::string_view error) { out_.error(error); }
  // True if the command is kept for later, and has had its reply.
  virtual bool queue(const Command& /*command*/, Words /*words*/) { return false; }
  // After a command has read keys, if `tracks_reads` is set.
  virtual void on_read(const Command& /*command*/, Words /*words*/) {}
  // A subscriber in RESP2, which can do little else.
  virtual bool only_listens() const { return false; }
  // These two are for SLOWLOG.
  virtual std::string address() const { return "linked:0"; }
  virtual std::string_view name() const { return account_->name(); }

  int database = 0;
  const Command* last_command = nullptr;
  bool counts_accesses = true;  // see Operations::set_touching()
  bool tracks_reads = false;

 protected:
  void set_account(std::string_view name);
  void count_error(std::string_view error) { statistics_.count_error(*account_, error); }
  // The reply that was deferred. It may come before Commands::execute() has returned.
  virtual void on_late_reply(const reply::Value& reply) = 0;

 private:
  reply::Buffer& out_;
  Statistics& statistics_;
  const JournalProgress& journal_;
  std::optional<Accounts::Reference> account_;
  Progress progress_;
  bool awaits_reply_ = false;
};

}  // namespace larder::commands
