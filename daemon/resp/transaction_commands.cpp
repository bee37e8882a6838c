// MULTI, EXEC and WATCH.
#include "daemon/resp/families.hpp"
#include "daemon/resp/limits.hpp"

namespace larder::resp {
namespace {

using Abort = commands::Commands::Abort;

void multi(Call& call) {
  CommandQueue& queue = session_of(call).multi;
  if (std::exchange(queue.open, true)) return call.error("MULTI calls can not be nested");
  queue.on_upstream = call.commands.router().upstream_of(call.client.database) != nullptr;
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

void exec(Call& call) {
  Session& session = session_of(call);
  if (!session.multi.open) return call.error("EXEC without MULTI");
  const size_t start = session.output().position();
  const int database = session.database;
  if (session.multi.doomed) {
    call.out.error("EXECABORT Transaction discarded because of previous errors.");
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
  if (session.watcher.keys.size() + call.size() - 1 > kMaxWatchedKeys) {
    return call.error("a client may watch 262,144 keys; UNWATCH first");
  }
  for (size_t i = 1; i < call.size(); ++i)
    session.hub().watches.watch(session.watcher, call.key(i));
  call.out.ok();
}

void unwatch(Call& call) {
  session_of(call).hub().watches.unwatch(session_of(call).watcher);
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

Family transaction_commands() { return kTransactionCommands; }

}  // namespace larder::resp
