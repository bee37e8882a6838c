// The one entrance for every request: it checks, routes and runs them. A front only parses
// requests and formats replies.
#pragma once

#include "base/result.hpp"
#include "config/config.hpp"
#include "daemon/commands/client.hpp"
#include "daemon/commands/command_table.hpp"
#include "daemon/commands/operations.hpp"
#include "daemon/commands/router.hpp"
#include "daemon/commands/slow_log.hpp"
#include "daemon/lua/interpreter.hpp"

namespace larder::commands {

// What only the server as a whole can answer.
class Administration {
 public:
  virtual ~Administration() = default;
  // Spaces separate the sections' names. None is the usual set.
  virtual std::string info(std::string_view sections) = 0;
  virtual void reset_statistics() = 0;
  virtual config::Assignments describe_settings() const = 0;
  // All or none.
  virtual Result<> change_settings(const config::Assignments& changes) = 0;
};

// The Redis whose replies Larder gives. Clients choose their commands by it.
inline constexpr const char* kRedisVersion = "7.2.0";

class Commands {
 public:
  // `live_settings` outlives it, and may change.
  Commands(Engine& engine, const config::Settings& live_settings, Administration& administration,
           Durability& durability = Durability::none());

  // ---- For the fronts ----

  // Runs a record, or with Op::kCommand a Redis command. False if it is unfinished: the front calls
  // this again on a later turn, and the request's bytes must last until then.
  bool execute(Client& client, const Request& request);
  // Whether execute() may be called for this request although the client still awaits earlier
  // replies. That is how a pipeline reaches an upstream in one round trip.
  bool may_follow(Client& client, Request request);
  // The string that holds these bytes of the request in hand or of its reply, if it can be shared.
  SharedString owner_of(std::string_view bytes) const { return operations_.owner_of(bytes); }
  // On every tick: gives back what one huge value or transaction has taken.
  void release_spare_memory();
  // If this has risen during a command, the command has had an effect, whatever its reply says.
  uint64_t applied_transactions() const { return applied_transactions_; }

  // ---- For commands that run other commands ----

  // Runs `body` as a transaction, or as a part of the one under way. It may return an error, to
  // have none of its writes applied. That error, or the commit's, is the result.
  using Abort = std::optional<std::string>;
  Abort transact(const std::function<Abort(Transaction&)>& body);
  // Within transact(): runs a command that has been checked.
  void run_command(Client& client, const Command& command, Words words, reply::Writer& out);
  // Within transact(): checks and runs a script's command.
  void run_for_script(Client& client, Words words, bool read_only, reply::Writer& out);
  // Within transact(): the time allowed to a command that would otherwise run in slices. The
  // command fails when this runs out.
  std::optional<store::Budget> time_for_reads;

  // ---- The parts ----

  Engine& engine() const { return engine_; }
  const config::Settings& settings() const { return settings_; }
  Administration& administration() const { return administration_; }
  Durability& durability() const { return durability_; }
  Statistics& statistics() { return statistics_; }
  Operations& operations() { return operations_; }
  Leases& leases() { return operations_.leases(); }
  Router& router() { return router_; }
  CommandTable& table() { return table_; }
  pubsub::Channels& channels() { return channels_; }
  SlowLog& slow_log() { return slow_log_; }
  // It starts with the first script.
  lua::Interpreter& lua() { return lua_ ? *lua_ : lua_.emplace(engine_.clock()); }
  lua::Interpreter::Statistics script_statistics() const {
    return lua_ ? lua_->statistics() : lua::Interpreter::Statistics();
  }
  int64_t started_ms() const { return started_ms_; }

 private:
  const Command* admit(Client& client, Words words);
  // The command's row, which is the daemon's or an upstream's, or null if the command is unknown.
  // An Error is the reply to give.
  Result<const Command*> choose(const Client& client, Words words) const;
  Result<const Command*> choose_transparent(const Client& client, Words words) const;
  static std::string objection_to(const Client& client, const Command& command, Words words);
  void count_unknown(Client& client, Words words);
  void run(Client& client, const Request& request, reply::Writer& out);
  void run_record(Client& client, const Request& request);
  Reply configuration(const Request& request);
  int64_t timing_weight(const Client& client, const Command& command, Words words);
  void log_if_slow(Client& client, const Command& command, Words words, int64_t microseconds);

  Engine& engine_;
  const config::Settings& settings_;
  Administration& administration_;
  Durability& durability_;
  Statistics statistics_;
  Operations operations_{engine_, durability_, statistics_};
  Router router_{engine_.keyspace(), operations_, statistics_};
  CommandTable table_;
  pubsub::Channels channels_;
  pubsub::Notifier notifier_{engine_.keyspace(), channels_, settings_};
  SlowLog slow_log_;
  std::optional<lua::Interpreter> lua_;
  const int64_t started_ms_ = engine_.clock().unix_ms();
  uint64_t applied_transactions_ = 0;
  size_t transaction_peak_ = 0;  // of memory, since the last tick
  std::string text_;             // what the last reply's data may point into
};

}  // namespace larder::commands
