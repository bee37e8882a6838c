// Subscribing and publishing.
#include "daemon/resp/call.hpp"

namespace larder::resp {
namespace {

void confirm(Call& call, Topic topic, std::optional<std::string_view> name) {
  const size_t shards = call.session.subscriptions(kShard).size();
  call.out.push(3);
  call.out.bulk(call.command.name);
  name ? call.out.bulk(*name) : call.out.null();
  call.count(topic == kShard ? shards : call.session.subscription_count() - shards);
}

template <Topic kTopic>
void subscribe(Call& call) {
  for (const std::string_view name : call.words.subspan(1)) {
    if (!call.hub.channels.subscribe(call.session, kTopic, name)) {
      return call.error(
          "past a limit on subscriptions: 262,144 a client, 64 KiB a channel, 1024 bytes a pattern "
          "and 128 KiB of patterns in all");
    }
    confirm(call, kTopic, name);
  }
}

template <Topic kTopic>
void unsubscribe(Call& call) {
  const auto leave = [&](std::string_view name) {
    call.hub.channels.unsubscribe(call.session, kTopic, name);
    confirm(call, kTopic, name);
  };
  if (call.size() > 1) {
    std::ranges::for_each(call.words.subspan(1), leave);
    return;
  }
  const auto& names = call.session.subscriptions(kTopic);
  if (names.empty()) confirm(call, kTopic, std::nullopt);
  while (!names.empty()) leave(std::string(*names.begin()));
}

template <Topic kTopic>
void publish(Call& call) {
  if (call[1].size() > shm::kMaxKeySize) return call.error("the channel is longer than 64 KiB");
  call.count(call.hub.channels.publish(kTopic, call[1], call[2]));
}

template <Topic kTopic>
void list_channels(Call& call) {
  if (call.size() > 3) {
    return call.error(fmt::format(
        "unknown subcommand or wrong number of arguments for '{}'. Try PUBSUB HELP.", call[1]));
  }
  const std::string_view pattern = call.size() == 3 ? call[2] : "*";
  if (pattern.size() > kMaxPatternSize) return call.error(commands::kPatternTooLong);
  const Glob glob(pattern);
  std::vector<std::string_view> names;
  for (const auto& [name, audience] : call.hub.channels.audiences(kTopic)) {
    if (glob.matches(name)) names.push_back(name);
  }
  call.out.bulks(names);
}

template <Topic kTopic>
void count_subscribers(Call& call) {
  const auto& audiences = call.hub.channels.audiences(kTopic);
  call.out.array(2 * (call.size() - 2));
  for (const std::string_view name : call.words.subspan(2)) {
    const auto found = audiences.find(name);
    call.out.bulk(name);
    call.count(found == audiences.end() ? 0 : found->second.subscribers.size());
  }
}

void count_patterns(Call& call) { call.count(call.hub.channels.audiences(kPattern).size()); }

using enum Command::Flag;

constexpr Command kPubsubCommands[] = {
    {"subscribe", -2, subscribe<kChannel>, kWhileSubscribed},
    {"psubscribe", -2, subscribe<kPattern>, kWhileSubscribed},
    {"ssubscribe", -2, subscribe<kShard>, kWhileSubscribed},
    {"unsubscribe", -1, unsubscribe<kChannel>, kWhileSubscribed},
    {"punsubscribe", -1, unsubscribe<kPattern>, kWhileSubscribed},
    {"sunsubscribe", -1, unsubscribe<kShard>, kWhileSubscribed},
    {"publish", 3, publish<kChannel>},
    {"spublish", 3, publish<kShard>},
    {"pubsub", -2, nullptr},
    {"pubsub|channels", -2, list_channels<kChannel>},
    {"pubsub|help", 2, list_subcommands},
    {"pubsub|numpat", 2, count_patterns},
    {"pubsub|numsub", -2, count_subscribers<kChannel>},
    {"pubsub|shardchannels", -2, list_channels<kShard>},
    {"pubsub|shardnumsub", -2, count_subscribers<kShard>},
};

}  // namespace

Family pubsub_commands() { return kPubsubCommands; }

}  // namespace larder::resp
