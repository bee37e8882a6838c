// What every request goes through, in Redis's order.
#include <climits>

#include "daemon/resp/call.hpp"
#include "daemon/resp/limits.hpp"

namespace larder::resp {
namespace {

std::string unknown_command(Words words) {
  constexpr size_t kEnough = 128;
  std::string shown;
  for (const std::string_view word : words.subspan(1)) {
    if (shown.size() >= kEnough) break;
    shown += fmt::format("'{}' ", excerpt(word, kEnough - shown.size()));
  }
  return fmt::format("ERR unknown command '{}', with args beginning with: {}", excerpt(words[0]),
                     shown);
}

// Why the command may not run. Empty if it may.
std::string objection(const Session& session, const Command& command, Words words) {
  if (!command.takes(words.size())) return "ERR " + Call::arity_message(command);
  if (!session.trusted() && !command.has(Command::kBeforeAuth)) {
    return "NOAUTH Authentication required.";
  }
  if (session.transaction.open && command.has(Command::kNotInMulti)) {
    return "ERR Command not allowed inside a transaction";
  }
  if (session.only_listens() && !command.has(Command::kWhileSubscribed)) {
    return fmt::format(
        "ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are "
        "allowed in this context",
        command.name);
  }
  if (session.transaction.open && command.keys.step != 0 && session.transaction.on_upstream) {
    return fmt::format("ERR {}", kNoUpstreamTransactions);
  }
  bool too_long = false;
  command.for_each_key(words, [&](auto key) { too_long |= key.size() > shm::kMaxKeySize; });
  return too_long ? fmt::format("ERR {}", commands::kKeyTooLong) : std::string();
}

void reject(Session& session, const Command* command, std::string_view error) {
  if (command != nullptr && command->name == "exec") {
    session.end_transaction();
    if (error.starts_with("ERR ")) error.remove_prefix(4);
    return session.output().error(
        fmt::format("EXECABORT Transaction discarded because of: {}", error));
  }
  session.transaction.doomed |= session.transaction.open;
  session.output().error(error);
}

}  // namespace

void dispatch(Session& session, Words words) {
  const Listing* listing = find_listing(words[0]);
  if (listing == nullptr) {
    // A web page can make a browser send a request, whose body would be taken for commands.
    if (equals_lower(words[0], "post") || equals_lower(words[0], "host:")) {
      return session.drop("it spoke HTTP");
    }
    return reject(session, nullptr, unknown_command(words));
  }
  const bool nested = !listing->subcommands.empty() && words.size() > 1;
  const Command* command = nested ? listing->find_subcommand(words[1]) : listing->command;
  if (command == nullptr) {
    return reject(session, nullptr,
                  fmt::format("ERR unknown subcommand '{}'. Try {} HELP.", excerpt(words[1]),
                              to_upper(words[0])));
  }
  session.last_command = command;
  if (const std::string error = objection(session, *command, words); !error.empty()) {
    return reject(session, command, error);
  }
  if (!session.transaction.open || command->has(Command::kNeverQueued)) {
    return execute(session, *command, words);
  }
  // So that a transaction that would reach an upstream is refused whole.
  if (command->name == "select") {
    const int64_t database = parse_integer(words[1]).value_or(-1);
    if (database >= 0 && database < shm::kDatabases) {
      session.transaction.on_upstream =
          session.hub().commands.upstream_of(static_cast<int>(database)) != nullptr;
    }
  }
  if (session.transaction.queue(*command, words)) return session.output().status("QUEUED");
  reject(session, command, "ERR the transaction is past 1,048,576 words or 160 MiB; split it");
}

void execute(Session& session, const Command& command, Words words) {
  Call call{session, command, words};
  call.commands.count_command(command.has(Command::kWrites));
  commands::Upstream* upstream = call.commands.upstream_of(session.database);
  if (upstream != nullptr && command.keys.step != 0) return execute_upstream(call, *upstream);
  if (command.has(Command::kWrites)) {
    const std::string_view refusal =
        call.commands.durability().refusal(command.has(Command::kOnlyRemoves));
    if (!refusal.empty()) return call.out.error(fmt::format("MISCONF {}", refusal));
  }
  command.run(call);
}

std::optional<int> Call::small_integer(size_t index, std::string_view otherwise) {
  const auto value = otherwise.empty() ? integer(index) : integer(index, otherwise);
  if (!value) return std::nullopt;
  if (*value >= INT_MIN && *value <= INT_MAX) return static_cast<int>(*value);
  error(otherwise.empty() ? "value is out of range, value must between -2147483648 and 2147483647"
                          : otherwise);
  return std::nullopt;
}

std::optional<int> Call::database(size_t index) {
  const auto number = small_integer(index);
  if (!number || (*number >= 0 && *number < shm::kDatabases)) return number;
  error("DB index is out of range");
  return std::nullopt;
}

size_t Call::size_of_local_values(size_t first) const {
  size_t total = 0;
  for (size_t index = first; index < size() && total <= kMaxReplySize; ++index) {
    if (const store::Slot slot = commands.find_locally(key(index))) {
      total += keyspace().view(slot).value_size();
    }
  }
  return total;
}

bool Call::failed(const Reply& reply) {
  if (reply.status == commands::kUnfinished) return true;
  switch (reply.status) {
    case Status::kOk:
    case Status::kMiss:
    case Status::kConditionFailed: return false;
    case Status::kOutOfMemory:
      out.error("OOM command not allowed when used memory > 'maxmemory'.");
      return true;
    default: error(reply.data); return true;
  }
}

}  // namespace larder::resp
