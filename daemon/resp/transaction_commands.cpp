// MULTI, EXEC and WATCH.
#include "daemon/resp/families.hpp"
#include "daemon/resp/limits.hpp"

namespace larder::resp {
namespace {

using Abort = commands::Commands::Abort;

void multi(Call& call) {
  CommandQueue& queue = session_of(call).multi;
  if (std::exchange(queue.open, true)) return call.error("MULTI calls can not be nested");
  queue.database = call.client.database;
  queue.is_forwarded = call.commands.router().is_transparent(queue.database);
  call.out.ok();
}

Abort run_queued(Call& call, const commands::Transaction& transaction) {
  const CommandQueue& queue = session_of(call).multi;
  const store::Clock& clock = call.commands.engine().clock();
  const store::Budget for_reads(clock, kMaxTransactionReadUs);
  const store::Budget for_all(clock, kMaxTransactionUs);
  call.commands.time_for_reads = for_reads;
  call.out.array(queue.commands.size());
  std::vector<std::string_view> words;
  for (const auto& [command, queued_words] : queue.commands) {
    if (transaction.is_too_large()) break;  // it will be refused
    if (command->has(Command::kReads) && for_reads.spent()) {
      call.out.error(commands::kReadsCutShort);
    } else if (for_all.spent()) {
      return "ERR it has run for five seconds, so none of its writes was applied; split it";
    } else {
      words.assign(queued_words.begin(), queued_words.end());
      call.commands.run_command(call.client, *command, words, call.out);
    }
  }
  return std::nullopt;
}

// A WATCH protects a transaction only if both are on the same server: this daemon, or one upstream.
bool watches_elsewhere(Session& session) {
  if (!session.multi.is_forwarded) return session.watches_through != nullptr;
  const commands::Forwarder& forwarder =
      session.hub().commands.router().forwarder_of(session, session.database);
  return !session.watcher.keys.empty() ||
         (session.watches_through != nullptr && session.watches_through != &forwarder);
}

void forward_queued(Session& session) {
  std::vector<std::pair<size_t, int>> selections;  // by place in the reply
  for (size_t i = 0; i < session.multi.commands.size(); ++i) {
    auto& [command, words] = session.multi.commands[i];
    if (command->name != "select") continue;
    const int64_t number = parse_integer(words[1]).value_or(-1);
    // The upstream may have more databases than Larder. Make it refuse those too, by selecting -1.
    if (number >= shm::kDatabases && number <= INT32_MAX) words[1] = "-1";
    if (number >= 0 && number < shm::kDatabases) selections.emplace_back(i, number);
  }
  commands::Router& router = session.hub().commands.router();
  router.forwarder_of(session, session.database)
      .transact(session.database, session.multi.commands,
                [&session, weak = session.weak_from_this(), selections,
                 late = session.defer_reply()](reply::Value reply) {
                  if (weak.expired()) return;
                  for (const auto& [place, database] : selections) {
                    const bool is_done = place < reply.elements.size() &&
                                         reply.elements[place].kind == reply::Value::kStatus;
                    if (is_done) session.database = database;
                  }
                  late(std::move(reply));
                });
  if (!session.tracks_reads) return;
  for (const auto& [command, words] : session.multi.commands) {
    const std::vector<std::string_view> views(words.begin(), words.end());
    if (command->has(Command::kReads)) session.hub().tracking.on_read(session, *command, views);
  }
}

void exec(Call& call) {
  Session& session = session_of(call);
  if (!session.multi.open) return call.error("EXEC without MULTI");
  const size_t start = session.output().position();
  const int database = session.database;
  if (session.multi.doomed) {
    call.out.error("EXECABORT Transaction discarded because of previous errors.");
  } else if (watches_elsewhere(session)) {
    return session.reject(&call.command, commands::kNoMixedTransactions);
  } else if (session.multi.is_forwarded) {
    forward_queued(session);
  } else if (session.hub().watches.tripped(session.watcher)) {
    call.out.null_array();
  } else if (const Abort abort = call.commands.transact(
                 [&](auto& transaction) { return run_queued(call, transaction); })) {
    session.output().rewind(start);
    session.database = database;
    return session.reject(&call.command, *abort);
  }
  session.end_multi();
}

void discard(Call& call) {
  if (!session_of(call).multi.open) return call.error("DISCARD without MULTI");
  session_of(call).end_multi();
  call.out.ok();
}

void watch(Call& call) {
  Session& session = session_of(call);
  if (session.multi.open) return call.error("WATCH inside MULTI is not allowed");
  if (commands::Router& router = call.commands.router(); router.is_transparent(session.database)) {
    commands::Forwarder& forwarder = router.forwarder_of(session, session.database);
    if (session.watches_through != nullptr && session.watches_through != &forwarder) {
      return call.error(commands::kNoMixedTransactions);
    }
    session.watches_through = &forwarder;
    return forwarder.watch(session.database, call.words, session.defer_reply());
  }
  if (session.watcher.keys.size() + call.size() - 1 > kMaxWatchedKeys) {
    return call.error("a client may watch 262,144 keys; UNWATCH first");
  }
  for (size_t i = 1; i < call.size(); ++i)
    session.hub().watches.watch(session.watcher, call.key(i));
  call.out.ok();
}

void unwatch(Call& call) {
  session_of(call).unwatch();
  call.out.ok();
}

using enum Command::Flag;

constexpr Command kTransactionCommands[] = {
    {"multi", 1, multi, kNeverQueued},
    {"exec", 1, exec, kNeverQueued},
    {"discard", 1, discard, kNeverQueued},
    {"watch", -2, watch, kNeverQueued, commands::kAllKeys, commands::Route::kRefuseTransaction},
    {"unwatch", 1, unwatch},
};

}  // namespace

std::string objection_in_transaction(const Session& session, const Command& command) {
  const commands::Router& router = session.hub().commands.router();
  const commands::Upstream* upstream = router.upstream_of(session.multi.database);
  if (upstream == nullptr) return {};
  if (session.multi.is_forwarded && command.has(kNeverQueued)) {
    // Valkey aborts a transaction at a MULTI or WATCH within it, whereas Redis goes on.
    const Command* listed = upstream->describe({&command.name, 1});
    if (listed == nullptr || !listed->has(kNotInMulti)) return {};
    return fmt::format("ERR Command '{}' not allowed inside a transaction", command.name);
  }
  if (command.has(kNeverQueued) && !command.has_keys()) return {};
  if (!upstream->settings().transparent) {
    return command.has_keys() ? fmt::format("ERR {}", commands::kNoUpstreamTransactions) : "";
  }
  const std::string_view name = command.name;
  const bool maps_all = upstream->settings().database == config::Upstream::kAll;
  if (session.multi.is_forwarded ? name == "select" && !maps_all
                                 : command.concerns_keys_or_channels()) {
    return fmt::format("ERR {}", commands::kNoMixedTransactions);
  }
  // The daemon's other commands would be run by the upstream, which is not what they mean.
  const bool means_the_same = command.special_route == commands::Route::kRelay ||
                              reads_copies(command.special_route) || name == "select" ||
                              name == "ping" || name == "echo" || name == "unwatch";
  return means_the_same || !session.multi.is_forwarded
             ? ""
             : "ERR Command not allowed inside a transaction that goes to an upstream";
}

Family transaction_commands() { return kTransactionCommands; }

}  // namespace larder::resp
