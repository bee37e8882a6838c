// SUBSCRIBE, UNSUBSCRIBE and their kin.
#include "daemon/resp/families.hpp"

namespace larder::resp {
namespace {

using enum pubsub::Topic;
using pubsub::Topic;

void confirm(Call& call, Topic topic, std::optional<std::string_view> name) {
  Session& session = session_of(call);
  const size_t shards = session.subscriptions(kShard).size();
  Output& out = session.output_for_confirmation();
  out.push_message(3);
  out.bulk(call.command.name);
  name ? out.bulk(*name) : out.null();
  out.count(topic == kShard ? shards : session.subscription_count() - shards);
}

// Forwards the command to an upstream if it belongs there, and returns whether it did. A client's
// subscriptions all stay on one server, whichever database it selects later.
bool forward(Call& call) {
  Session& session = session_of(call);
  commands::Router& router = call.commands.router();
  commands::Forwarder* forwarder = session.subscribes_through;
  if (!session.is_subscriber() && router.is_transparent(session.database)) {
    forwarder = &router.forwarder_of(session, session.database);
  }
  if (forwarder == nullptr) return false;
  if (call.operations.transaction() != nullptr) {
    call.error(commands::kNoMixedTransactions);
  } else {
    forwarder->subscribe(session.database, call.words, session.defer_reply());
  }
  return true;
}

template <Topic kTopic>
void subscribe(Call& call) {
  if (forward(call)) return;
  for (const std::string_view name : call.words.subspan(1)) {
    if (!call.commands.channels().subscribe(session_of(call), kTopic, name)) {
      return call.error(
          "past a limit on subscriptions: 262,144 a client, 64 KiB a channel, 1024 bytes a pattern "
          "and 128 KiB of patterns in all");
    }
    confirm(call, kTopic, name);
  }
}

template <Topic kTopic>
void unsubscribe(Call& call) {
  if (forward(call)) return;
  const auto leave = [&](std::string_view name) {
    call.commands.channels().unsubscribe(session_of(call), kTopic, name);
    confirm(call, kTopic, name);
  };
  if (call.size() > 1) {
    std::ranges::for_each(call.words.subspan(1), leave);
    return;
  }
  const auto& names = session_of(call).subscriptions(kTopic);
  if (names.empty()) confirm(call, kTopic, std::nullopt);
  while (!names.empty()) leave(std::string(*names.begin()));
}

using enum Command::Flag;

constexpr Command kSubscribeCommands[] = {
    {"subscribe", -2, subscribe<kChannel>, kWhileSubscribed},
    {"psubscribe", -2, subscribe<kPattern>, kWhileSubscribed},
    {"ssubscribe", -2, subscribe<kShard>, kWhileSubscribed},
    {"unsubscribe", -1, unsubscribe<kChannel>, kWhileSubscribed},
    {"punsubscribe", -1, unsubscribe<kPattern>, kWhileSubscribed},
    {"sunsubscribe", -1, unsubscribe<kShard>, kWhileSubscribed},
};

}  // namespace

Family subscribe_commands() { return kSubscribeCommands; }

}  // namespace larder::resp
