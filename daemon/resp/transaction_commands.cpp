// MULTI, EXEC and WATCH. No other command runs between those of a transaction.
#include "daemon/resp/call.hpp"
#include "daemon/resp/limits.hpp"

namespace larder::resp {
namespace {

void multi(Call& call) {
  if (std::exchange(call.session.transaction.open, true)) {
    return call.error("MULTI calls can not be nested");
  }
  call.session.transaction.on_upstream =
      call.commands.upstream_of(call.session.database) != nullptr;
  call.out.ok();
}

void run_queued(Call& call) {
  call.commands.finish_at_once();
  Transaction& transaction = call.session.transaction;
  const store::Clock& clock = call.commands.engine().clock();
  const store::Budget& for_reads = transaction.for_reads.emplace(clock, kMaxTransactionReadUs);
  const store::Budget for_writes(clock, kMaxTransactionUs);
  call.out.array(transaction.commands.size());
  std::vector<std::string_view> words;
  for (const auto& [command, queued_words] : transaction.commands) {
    if (command->has(Command::kReads) && for_reads.spent()) {
      call.out.error(kReadsCutShort);
    } else if (for_writes.spent()) {
      call.error("the transaction has run for five seconds, so this was not run; split it");
    } else {
      words.assign(queued_words.begin(), queued_words.end());
      execute(call.session, *command, words);
    }
  }
}

void exec(Call& call) {
  Session& session = call.session;
  if (!session.transaction.open) return call.error("EXEC without MULTI");
  if (session.transaction.doomed) {
    call.out.error("EXECABORT Transaction discarded because of previous errors.");
  } else if (call.hub.watches.tripped(session.watcher)) {
    call.out.null_array();
  } else {
    run_queued(call);
  }
  session.end_transaction();
}

void discard(Call& call) {
  if (!call.session.transaction.open) return call.error("DISCARD without MULTI");
  call.session.end_transaction();
  call.out.ok();
}

void watch(Call& call) {
  if (call.session.transaction.open) return call.error("WATCH inside MULTI is not allowed");
  if (call.session.watcher.keys.size() + call.size() - 1 > kMaxRegistrations) {
    return call.error("a client may watch 262,144 keys; UNWATCH first");
  }
  for (size_t i = 1; i < call.size(); ++i)
    call.hub.watches.watch(call.session.watcher, call.key(i));
  call.out.ok();
}

void unwatch(Call& call) {
  call.hub.watches.unwatch(call.session.watcher);
  call.out.ok();
}

using enum Command::Flag;

constexpr Command kTransactionCommands[] = {
    {"multi", 1, multi, kNeverQueued},
    {"exec", 1, exec, kNeverQueued},
    {"discard", 1, discard, kNeverQueued},
    {"watch", -2, watch, kNeverQueued, kAllKeys},
    {"unwatch", 1, unwatch},
};

}  // namespace

Family transaction_commands() { return kTransactionCommands; }

}  // namespace larder::resp
