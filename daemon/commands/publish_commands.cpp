// Publishing, and asking who listens. Subscribing needs a connection, so it is in daemon/resp.
#include "daemon/commands/call.hpp"

namespace larder::commands {
namespace {

using enum pubsub::Topic;

template <pubsub::Topic kTopic>
void publish(Call& call) {
  if (call[1].size() > shm::kMaxKeySize) return call.error("the channel is longer than 64 KiB");
  Transaction* transaction = call.operations.transaction();
  call.out.count(call.commands.channels().publish(
      kTopic, call[1], call[2], transaction != nullptr ? &transaction->messages() : nullptr));
}

template <pubsub::Topic kTopic>
void list_channels(Call& call) {
  if (call.size() > 3) {
    return call.error(fmt::format(
        "unknown subcommand or wrong number of arguments for '{}'. Try PUBSUB HELP.", call[1]));
  }
  const std::string_view pattern = call.size() == 3 ? call[2] : "*";
  if (pattern.size() > kMaxPatternSize) return call.error(kPatternTooLong);
  const Glob glob(pattern);
  std::vector<std::string_view> names;
  for (const auto& [name, audience] : call.commands.channels().audiences(kTopic)) {
    if (glob.matches(name)) names.push_back(name);
  }
  call.out.bulks(names);
}

template <pubsub::Topic kTopic>
void count_subscribers(Call& call) {
  const auto& audiences = call.commands.channels().audiences(kTopic);
  call.out.array(2 * (call.size() - 2));
  for (const std::string_view name : call.words.subspan(2)) {
    const auto found = audiences.find(name);
    call.out.bulk(name);
    call.out.count(found == audiences.end() ? 0 : found->second.subscribers.size());
  }
}

void count_patterns(Call& call) {
  call.out.count(call.commands.channels().audiences(kPattern).size());
}

constexpr Command kPublishCommands[] = {
    {"publish", 3, publish<kChannel>, Command::kPublishes},
    {"spublish", 3, publish<kShard>, Command::kPublishes},
    {"pubsub", -2, nullptr},
    {"pubsub|channels", -2, list_channels<kChannel>},
    {"pubsub|help", 2, list_subcommands},
    {"pubsub|numpat", 2, count_patterns},
    {"pubsub|numsub", -2, count_subscribers<kChannel>},
    {"pubsub|shardchannels", -2, list_channels<kShard>},
    {"pubsub|shardnumsub", -2, count_subscribers<kShard>},
};

}  // namespace

Family publish_commands() { return kPublishCommands; }

}  // namespace larder::commands
