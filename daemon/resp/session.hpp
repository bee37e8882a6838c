// One Redis client, short of its socket: bytes come in, commands run in order, and bytes go out.
#pragma once

#include <deque>
#include <functional>
#include <string>

#include "daemon/commands/accounts.hpp"
#include "daemon/commands/commands.hpp"
#include "daemon/resp/channels.hpp"
#include "daemon/resp/command_table.hpp"
#include "daemon/resp/output.hpp"
#include "daemon/resp/watches.hpp"
#include "daemon/store/clock.hpp"

namespace larder::resp {

struct Hub;

// What lies between MULTI and EXEC.
struct Transaction {
  struct Queued {
    const Command* command;
    std::vector<std::string> words;
  };

  // False if it would pass a limit.
  bool queue(const Command& command, Words request);

  bool open = false;
  bool doomed = false;       // a command was refused, so none will run
  bool on_upstream = false;  // the next command's database has one
  std::vector<Queued> commands;
  size_t words = 0;
  size_t bytes = 0;
  std::optional<store::Budget> for_reads{};  // during EXEC
};

class Session : public commands::Completion, public Subscriber {
 public:
  enum class Replies { kOn, kOff, kSkipNext };
  // Does a slice of a long command, and writes the reply with the last. False until then.
  using Job = std::function<bool(Output&)>;
  using ReplyWriter = std::function<void(Output&, const commands::Reply&)>;

  explicit Session(Hub& hub);
  ~Session() override;

  // ---- For the front ----

  void receive(std::string_view bytes);
  // Runs commands for a short while.
  void work();
  bool can_work() const {
    return !closing_ && !awaited_ && !is_throttled() &&
           (progress_.under_way() || (!is_backed_up() && !starved_));
  }
  // A client that is backed up is still read from: many write a whole pipeline before they read.
  // But an unfinished request's words must not move.
  bool wants_input() const {
    return !closing_ && !awaited_ && !progress_.under_way() && (starved_ || is_backed_up());
  }
  // Whether every request received so far has been run.
  bool is_idle() const { return closing_ || (starved_ && !awaited_); }

  // The next stretch of what may be sent.
  std::string_view sendable() const;
  void mark_sent(size_t size) { output_.mark_sent(size); }
  size_t unsent() const { return output_.unsent(); }
  bool is_backed_up() const;

  // Lets go of the replies that the journal has caught up with.
  void release_replies();
  bool holds_replies() const { return !holds_.empty(); }
  bool is_throttled() const { return commands_.is_throttled(progress_); }
  bool waits_for_journal() const { return holds_replies() || is_throttled(); }

  bool closing() const { return closing_; }
  // Why it is to be closed without another byte; null if it is not.
  const char* dropped() const { return dropped_; }
  size_t memory() const;
  void release_spare_memory();

  // ---- For commands ----

  Hub& hub() const { return hub_; }
  Output& output() { return output_; }
  bool trusted() const;
  // In RESP2 a subscriber can do little else.
  bool only_listens() const { return !output_.resp3 && subscription_count() != 0; }

  // The reply comes from later turns. Within a transaction the job runs at once, if it has time.
  void continue_with(Job job);
  // The reply comes through complete().
  void await(ReplyWriter write_reply) { awaited_ = std::move(write_reply); }
  void complete(const commands::Reply& reply) override;
  void deliver(std::initializer_list<std::string_view> message) override;

  const std::string& name() const { return name_; }
  void set_name(std::string_view name);
  void set_replies(Replies replies);
  void end_transaction();
  void reset();
  void close_after_reply() { closing_ = true; }
  void drop(const char* reason);
  // Its line in CLIENT LIST.
  std::string describe() const;

  const uint64_t id;
  int database = 0;
  bool authenticated;
  std::string library_name;
  std::string library_version;
  const Command* last_command = nullptr;
  Transaction transaction;
  Watcher watcher;
  size_t job_bytes = 0;  // what the job has gathered

 protected:
  // Outside work(), something has given it more to do or to send.
  virtual void wake() = 0;
  // "addr=... laddr=... fd=..."
  virtual std::string describe_socket() const = 0;

 private:
  // The output from `offset` on waits for the journal.
  struct Hold {
    uint64_t ticket;
    size_t offset;
  };

  void run_next();
  void run_request();
  void finish_reply();
  void hold_from(size_t offset);

  Hub& hub_;
  const commands::Commands& commands_;
  std::string name_;
  std::optional<commands::Accounts::Reference> account_;
  Parser parser_;
  Output output_;
  Output messages_;  // those that came while a reply was being written
  commands::Progress progress_;
  std::deque<Hold> holds_;
  Job job_;
  ReplyWriter awaited_;
  Replies replies_ = Replies::kOn;
  bool muted_ = false;  // for the command under way
  bool working_ = false;
  bool starved_ = true;
  bool closing_ = false;
  const char* dropped_ = nullptr;
  const int64_t created_ms_;
  int64_t last_active_ms_;
};

}  // namespace larder::resp
