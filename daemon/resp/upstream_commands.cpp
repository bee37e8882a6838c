// Commands that name keys in a database that has an upstream.
#include "daemon/resp/call.hpp"
#include "daemon/resp/limits.hpp"

namespace larder::resp {
namespace {

using commands::Relayed;
using Reading = commands::Commands::Reading;

// NOLINTNEXTLINE(misc-no-recursion): the link limits how deep a reply is.
void pass_on(Output& out, const Relayed& reply) {
  switch (reply.kind) {
    case Relayed::kNil: return out.null();
    case Relayed::kInteger: return out.integer(reply.integer);
    case Relayed::kBulk: return out.bulk(reply.text);
    case Relayed::kStatus: return out.status(reply.text);
    case Relayed::kError: return out.error(reply.text);
    case Relayed::kArray:
      out.array(reply.elements.size());
      for (const Relayed& element : reply.elements) pass_on(out, element);
  }
}

// Gives the session its reply, at once or later.
std::function<void(const Relayed&)> await_reply(Session& session) {
  const auto reply = std::make_shared<const Relayed*>();
  session.await([reply](Output& out, const Reply&) { pass_on(out, **reply); });
  return [reply, weak = session.weak_from_this()](const Relayed& relayed) {
    *reply = &relayed;
    if (const auto client = weak.lock()) client->complete({});
  };
}

// GET, MGET and EXISTS go key by key, so they leave local copies, and may span a cluster's slots.
struct Lookups {
  std::string_view command;
  std::function<void(const Relayed&)> done;
  Relayed values;
  size_t awaited;
  size_t bytes = 0;
  std::string error{};

  void add(size_t index, const Reply& reply) {
    if (reply.status != Status::kOk && reply.status != Status::kMiss) {
      error = reply.data;
    } else if (command != "exists" && (bytes += reply.data.size()) > kMaxReplySize) {
      error = "the reply is larger than 256 MiB; ask for less at a time";
    } else if (reply.status == Status::kOk) {
      ++values.integer;
      if (command != "exists")
        values.elements[index] = {Relayed::kBulk, 0, std::string(reply.data)};
    }
    if (--awaited != 0) return;
    if (!error.empty()) return done({Relayed::kError, 0, "ERR " + error});
    if (command == "exists") return done({Relayed::kInteger, values.integer});
    done(command == "get" ? values.elements[0] : values);
  }
};

void look_up(Call& call) {
  const size_t count = call.size() - 1;
  if (count > kMaxUpstreamKeys) {
    return call.error("a database with an upstream reads at most 65,536 keys at once; split them");
  }
  const auto lookups = std::make_shared<Lookups>(
      Lookups{call.command.name,
              await_reply(call.session),
              {.kind = Relayed::kArray, .elements = std::vector<Relayed>(count)},
              count});
  const Reading reading = call.command.name == "exists" ? Reading::kPresence : Reading::kValue;
  for (size_t i = 0; i < count; ++i) {
    call.commands.read(call.key(i + 1), reading,
                       [lookups, i](const Reply& reply) { lookups->add(i, reply); });
  }
}

}  // namespace

void execute_upstream(Call& call, commands::Upstream& upstream) {
  const std::string_view name = call.command.name;
  if (name == "watch") return call.error(kNoUpstreamTransactions);
  const auto is_db = [](std::string_view word) { return equals_lower(word, "db"); };
  if (name == "move" || (name == "copy" && std::ranges::any_of(call.words.subspan(3), is_db))) {
    return call.error(commands::kStaysWithUpstream);
  }
  if (name == "get" || name == "mget" || name == "exists") return look_up(call);
  // These describe the local copy.
  if (name.starts_with("object") || name.starts_with("memory")) return call.command.run(call);

  std::vector<std::string_view> keys;
  call.command.for_each_key(call.words, [&](std::string_view key) { keys.push_back(key); });
  const bool writes = call.command.has(Command::kWrites);
  const auto has_copy = [&](std::string_view key) {
    return static_cast<bool>(call.keyspace().find(call.keyspace().key(call.session.database, key)));
  };
  if (!writes && upstream.refusal().empty() && std::ranges::all_of(keys, has_copy)) {
    return call.command.run(call);
  }
  upstream.relay(call.words, keys, writes, await_reply(call.session));
}

}  // namespace larder::resp
