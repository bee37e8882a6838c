#include "daemon/commands/commands.hpp"

#include <malloc.h>

#include "daemon/commands/call.hpp"

namespace larder::commands {
namespace {

// Reading the clock twice would be a large part of a quick command's cost, so only one call
// in kQuickCallsPerTiming is timed, and its time is counted for the others too. No quick
// call holds the loop for much over a millisecond, so SLOWLOG misses nothing unless its
// threshold is below that.
constexpr int64_t kQuickCallsPerTiming = 16;
constexpr int64_t kLongestQuickCallUs = 2000;

std::string describe_unknown(const CommandTable& table, Words words) {
  const CommandTable::Listing* listing = table.find_listing(words[0]);
  if (listing != nullptr && !listing->subcommands.empty() && words.size() > 1) {
    return fmt::format("ERR unknown subcommand '{}'. Try {} HELP.", excerpt(words[1]),
                       to_upper(words[0]));
  }
  constexpr size_t kEnough = 128;
  std::string shown;
  for (const std::string_view word : words.subspan(1)) {
    if (shown.size() >= kEnough) break;
    shown += fmt::format("'{}' ", excerpt(word, kEnough - shown.size()));
  }
  return fmt::format("ERR unknown command '{}', with args beginning with: {}", excerpt(words[0]),
                     shown);
}

bool has_too_long_a_key(const Command& command, Words words) {
  bool too_long = false;
  command.for_each_key(words, [&](auto key) { too_long |= key.size() > shm::kMaxKeySize; });
  return too_long;
}

}  // namespace

Commands::Commands(Engine& engine, const config::Settings& live_settings,
                   Administration& administration, Durability& durability)
    : engine_(engine),
      settings_(live_settings),
      administration_(administration),
      durability_(durability) {}

bool Commands::execute(Client& client, const Request& request) {
  operations_.set_touching(client.counts_accesses);
  return operations_.run_slice(client.progress(), [&] {
    if (request.op != Op::kCommand) {
      if (!Recording::is_reread(request)) return run(client, request, client.out());
      return operations_.recording().while_rereading([&] { run(client, request, client.out()); });
    }
    const Command* command =
        operations_.is_run_again() ? client.last_command : admit(client, request.words);
    if (command == nullptr) return;
    const size_t start = client.out().position();
    run_command(client, *command, request.words, client.out());
    // An unfinished command starts again from the beginning, so discard its partial reply, unless a
    // job will continue it.
    if (operations_.is_unfinished() && !client.progress().job) client.out().rewind(start);
  });
}

void Commands::release_spare_memory() {
  operations_.release_spare_memory();
  // A transaction's writes are many small blocks, and malloc keeps those once they are freed.
  constexpr size_t kWorthReturning = 16 << 20;
  if (std::exchange(transaction_peak_, 0) > kWorthReturning) malloc_trim(0);
}

// ---- Checking ----

[[gnu::always_inline]] inline Result<const Command*> Commands::choose(const Client& client,
                                                                      Words words) const {
  if (router_.is_transparent(client.database) && client.trusted()) [[unlikely]] {
    return choose_transparent(client, words);
  }
  return table_.find(words);
}

// The error that keeps the command from running, checked in Redis's order. Empty if it may run.
[[gnu::always_inline]] inline std::string Commands::objection_to(const Client& client,
                                                                 const Command& command,
                                                                 Words words) {
  std::string error =
      command.takes(words.size()) ? client.objection(command) : Call::arity_error_of(command);
  if (error.empty() && has_too_long_a_key(command, words) &&
      command.special_route != Route::kRelay) {
    error = fmt::format("ERR {}", kKeyTooLong);
  }
  return error;
}

void Commands::count_unknown(Client& client, Words words) {
  // Before AUTH anyone could fill the list of names, and the log.
  if (!client.trusted()) return;
  const Command* container = table_.find(words.first(1));
  statistics_.count_unknown(client.account(),
                            container != nullptr && words.size() > 1
                                ? fmt::format("{}|{}", container->name, excerpt(words[1]))
                                : words[0]);
}

// Null if the command has had its reply.
const Command* Commands::admit(Client& client, Words words) {
  const Result<const Command*> chosen = choose(client, words);
  if (!chosen) [[unlikely]] {
    client.reject(nullptr, chosen.error().message);
    return nullptr;
  }
  const Command* command = *chosen;
  if (command == nullptr) [[unlikely]] {
    count_unknown(client, words);
    client.reject(nullptr, describe_unknown(table_, words));
    return nullptr;
  }
  client.last_command = command;
  const std::string error = objection_to(client, *command, words);
  if (error.empty()) return client.queue(*command, words) ? nullptr : command;
  ++statistics_.of_command(command->number).rejected;
  client.reject(command, error);
  return nullptr;
}

// A request that would be answered at once must wait, or its reply would overtake the earlier ones.
bool Commands::may_follow(Client& client, Request request) {
  if (request.op == Op::kCommand) {
    const Result<const Command*> chosen = choose(client, request.words);
    if (!chosen || *chosen == nullptr || !objection_to(client, **chosen, request.words).empty()) {
      return false;
    }
    request.command = *chosen;
    request.key = {client.database, {}};
  }
  return request.key.bytes.size() <= shm::kMaxKeySize && router_.may_follow(client, request);
}

void Commands::run_for_script(Client& client, Words words, bool read_only, reply::Writer& out) {
  const Command* command = table_.find(words);
  if (command == nullptr) {
    count_unknown(client, words);
    return out.error("ERR Unknown Redis command called from script");
  }
  std::string_view error;
  if (!command->takes(words.size())) {
    error = "Wrong number of args calling Redis command from script";
  } else if (command->has(Command::kNotInScripts)) {
    error = "This Redis command is not allowed from script";
  } else if (read_only && (command->has(Command::kWrites) || command->has(Command::kPublishes))) {
    error = "Write commands are not allowed from read-only scripts.";
  } else if (has_too_long_a_key(*command, words)) {
    error = kKeyTooLong;
  } else {
    return run_command(client, *command, words, out);
  }
  ++statistics_.of_command(command->number).rejected;
  out.error(fmt::format("ERR {}", error));
}

// ---- Running ----

void Commands::run_command(Client& client, const Command& command, Words words,
                           reply::Writer& out) {
  const uint64_t errors_before = statistics_.totals().errors;
  const int64_t weight = timing_weight(client, command, words);
  const int64_t began_us = weight != 0 ? engine_.clock().monotonic_us() : 0;
  Progress& progress = client.progress();
  if (!progress.job) [[likely]] {
    run(client,
        {.op = Op::kCommand, .key = {client.database, {}}, .words = words, .command = &command},
        out);
  } else if (!progress.job->step(out)) {
    operations_.unfinished();
  }

  int64_t took_us = weight != 0 ? engine_.clock().monotonic_us() - began_us : 0;
  Statistics::OfCommand& counts = statistics_.of_command(command.number);
  if (operations_.is_unfinished()) {
    progress.spent_us += took_us;
    return;
  }
  if (operations_.is_run_again()) took_us += progress.spent_us;
  ++counts.calls;
  counts.failed += statistics_.totals().errors > errors_before;
  if (weight != 0) {
    counts.microseconds += took_us * (took_us < kLongestQuickCallUs ? weight : 1);
    log_if_slow(client, command, words, took_us);
  }
  if (client.tracks_reads && command.has(Command::kReads)) client.on_read(command, words);
}

void Commands::run(Client& client, const Request& request, reply::Writer& out) {
  const Command* command = request.command;
  const bool writes =
      command != nullptr ? command->has(Command::kWrites) : shm::changes_keys(request.op);
  if (!operations_.is_run_again()) statistics_.count_request(writes);
  if (request.key.bytes.size() > shm::kMaxKeySize) [[unlikely]] {
    return client.complete(failure(Status::kTooLarge, kKeyTooLong));
  }
  if (router_.upstream_of(request.key.database) != nullptr) [[unlikely]] {
    if (router_.route(client, request, out)) return;
  }
  if (writes) {
    const std::string_view refusal = durability_.refusal(
        command != nullptr ? command->has(Command::kOnlyRemoves) : shm::only_removes(request.op));
    if (!refusal.empty()) [[unlikely]] {
      if (command != nullptr) {
        const std::string error = fmt::format("MISCONF {}", refusal);
        if (Transaction* transaction = operations_.transaction()) transaction->refusal = error;
        return out.error(error);
      }
      if (request.op == Op::kFulfil) leases().release(request.amount, client);
      return client.complete(failure(Status::kUnavailable, refusal));
    }
  }
  if (command == nullptr) return run_record(client, request);
  Call call{*this, client, *command, request.words, out};
  command->run(call);
}

void Commands::run_record(Client& client, const Request& request) {
  switch (request.op) {
    case Op::kPing: return client.complete({});
    case Op::kGetMany: return router_.get_many(request, client);
    case Op::kInfo:
      return client.complete({.data = text_ = administration_.info(request.key.bytes)});
    case Op::kConfigGet:
    case Op::kConfigSet: return client.complete(configuration(request));
    case Op::kSave:
      if (durability_.can_save()) return durability_.save(client.weak_from_this());
      return client.complete(failure(Status::kInvalidArgument, kCannotSave));
    case Op::kLease: {
      const Entry entry = operations_.find(request.key);
      if (entry.is_collection()) return client.complete(wrong_type());
      return operations_.lease(request, entry ? std::optional(entry.deadline()) : std::nullopt,
                               client);
    }
    case Op::kFulfil: return operations_.fulfil(request, client);
    case Op::kRelease: leases().release(request.amount, client); return client.complete({});
    default:
      const Reply reply = operations_.run(request);
      if (reply.status != kUnfinished) client.complete(reply);
  }
}

Reply Commands::configuration(const Request& request) {
  if (request.key.bytes.size() > kMaxPatternSize) {
    return failure(Status::kTooLarge, "the setting's name is longer than 1024 bytes");
  }
  if (request.op == Op::kConfigSet) {
    const Result<> changed = administration_.change_settings(
        {{std::string(request.key.bytes), std::string(request.value)}});
    return changed ? Reply{} : failure(Status::kInvalidArgument, text_ = changed.error().message);
  }
  std::string pattern = to_lower(request.key.bytes);
  std::ranges::replace(pattern, '_', '-');
  const Glob glob(pattern);
  text_.clear();
  for (const auto& [name, value] : administration_.describe_settings()) {
    if (!glob.matches(name)) continue;
    add_to_list(text_, name);
    add_to_list(text_, value);
  }
  return {.data = text_};
}

// ---- Transactions ----

Commands::Abort Commands::transact(const std::function<Abort(Transaction&)>& body) {
  if (Transaction* outer = operations_.transaction()) {
    const Transaction::Savepoint savepoint = outer->save();
    Abort abort = body(*outer);
    if (abort) outer->roll_back(savepoint);
    return abort;
  }
  Transaction transaction(engine_.keyspace(), notifier_, durability_.keeps_journal());
  operations_.begin(transaction);
  Abort abort = body(transaction);
  if (!abort && transaction.is_too_large()) abort = Transaction::kTooLarge;
  if (!abort) abort = transaction.refusal;
  time_for_reads.reset();
  const Reply committed = operations_.end_transaction(/*commits=*/!abort);
  transaction_peak_ = std::max(transaction_peak_, transaction.memory());
  applied_transactions_ += transaction.has_taken_effect();
  if (committed.status == Status::kOk) return abort;
  return Call::error_of(committed) +
         (transaction.has_taken_effect()
              ? " The transaction was applied only as far as one of its flushes or swaps."
              : "");
}

// ---- Timing ----

// How many calls this one's time stands for. Zero if it is not timed.
int64_t Commands::timing_weight(const Client& client, const Command& command, Words words) {
  const int threshold_us = settings_.slowlog_log_slower_than;
  if (!command.is_quick(words) || (threshold_us >= 0 && threshold_us < kLongestQuickCallUs) ||
      client.progress().under_way() || words.back().size() > kLongBytes) {
    return 1;
  }
  const bool is_due = statistics_.of_command(command.number).calls % kQuickCallsPerTiming ==
                      kQuickCallsPerTiming - 1;
  return is_due ? kQuickCallsPerTiming : 0;
}

void Commands::log_if_slow(Client& client, const Command& command, Words words,
                           int64_t microseconds) {
  const int threshold_us = settings_.slowlog_log_slower_than;
  if (threshold_us < 0 || microseconds < threshold_us) return;
  std::vector<std::string_view> redacted;
  if (command.has(Command::kHasSecrets)) {
    redacted.assign(words.size(), "(redacted)");
    std::copy_n(words.begin(), command.name.find('|') == std::string_view::npos ? 1 : 2,
                redacted.begin());
    // The names of settings are no secret, and neither is the value of any but the password.
    for (size_t i = 2; command.name == "config|set" && i + 1 < words.size(); i += 2) {
      redacted[i] = words[i];
      if (!to_lower(excerpt(words[i])).starts_with("requirepass")) redacted[i + 1] = words[i + 1];
    }
    words = redacted;
  }
  slow_log_.add(
      {engine_.keyspace().now() / 1000, microseconds, client.address(), std::string(client.name())},
      words, settings_.slowlog_max_len);
}

}  // namespace larder::commands
