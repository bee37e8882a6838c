// Which commands are the daemon's, which the upstream's and which nobody's, in transparent mode.
#include <fmt/format.h>

#include "daemon/commands/call.hpp"

namespace larder::commands {
namespace {

struct Name {
  std::string_view command;
  std::string_view subcommand{};
};

// Whatever the upstream flags as "admin" is refused too. These are listed because some versions do
// not flag them, or not every subcommand.
constexpr Name kAdministrative[] = {
    {"acl"},
    {"asking"},
    {"bgrewriteaof"},
    {"bgsave"},
    {"commandlog"},
    {"config"},
    {"debug"},
    {"failover"},
    {"function", "kill"},
    {"lastsave"},
    {"latency"},
    {"memory", "purge"},
    {"migrate"},
    {"module"},
    {"monitor"},
    {"psync"},
    {"record"},
    {"readwrite"},
    {"replconf"},
    {"replicaof"},
    {"restore-asking"},
    {"save"},
    {"script", "debug"},
    {"script", "kill"},
    {"sentinel"},
    {"shutdown"},
    {"slaveof"},
    {"slowlog"},
    {"sync"},
};

// The daemon runs these itself, as it does every command that has kNeedsSession. CLUSTER and
// READONLY are here because to its clients Larder is never a cluster. The last two are no commands
// but the start of a browser's request, which the front must see in order to drop the client.
constexpr Name kLocal[] = {
    {"ping"},    {"select"},   {"echo"}, {"dropcopies"}, {"delmatch"},
    {"cluster"}, {"readonly"}, {"post"}, {"host:"},
};

bool is_among(std::span<const Name> names, Words words) {
  return std::ranges::any_of(names, [&](const Name& each) {
    return equals_lower(words[0], each.command) &&
           (each.subcommand.empty() ||
            (words.size() > 1 && equals_lower(excerpt(words[1]), each.subcommand)));
  });
}

// What copies cannot hold is the upstream's to answer, and so is a wrong number of words.
bool fits_copies(const Command& command, Words words) {
  bool fits = command.takes(words.size()) && words.size() <= kMaxUpstreamKeys + 1;
  if (fits) command.for_each_key(words, [&](auto key) { fits &= key.size() <= shm::kMaxKeySize; });
  return fits;
}

bool names_a_database(const Command& command, Words words) {
  return command.name == "move" || command.name == "swapdb" ||
         (command.name == "copy" && words.size() > 3 && names_database_option(words));
}

}  // namespace

Result<const Command*> Commands::choose_transparent(const Client& client, Words words) const {
  const Command* own = table_.find(words);
  if (own != nullptr && reads_copies(own->special_route) && fits_copies(*own, words)) return own;

  const Upstream& upstream = *router_.upstream_of(client.database);
  const Command* listed = upstream.describe(words);
  const Command* head = table_.find(words.first(1));
  // Redis compares names only as far as a NUL, so such a name could pass for any command.
  const auto has_nul = [](std::string_view word) { return word.find('\0') != word.npos; };
  if (has_nul(words[0]) || (listed != nullptr && listed->has(Command::kUnlisted) &&
                            upstream.describe(words.first(1)) != listed && has_nul(words[1]))) {
    return nullptr;
  }
  const bool is_administrative = is_among(kAdministrative, words);
  // A linked client knows that it is talking to Larder, so its INFO and administrative commands are
  // meant for the daemon.
  const bool asks_daemon =
      own != nullptr &&
      (own->name == "info"
           ? !client.has_connection() || (words.size() == 2 && equals_lower(words[1], "upstream"))
           : is_administrative && !client.has_connection());
  if (asks_daemon || is_among(kLocal, words) || (own != nullptr && own->name == "withdeadline") ||
      (!is_administrative && head != nullptr && head->has(Command::kNeedsSession))) {
    return own;
  }
  if (is_administrative || (listed != nullptr && listed->has(Command::kAdministers))) {
    return Error{fmt::format(
        "ERR '{}' administers a server, so it is never forwarded; send it to the upstream itself, "
        "or use larder-cli for this daemon",
        to_lower(excerpt(words[0])))};
  }
  if (listed == nullptr) return Error{"ERR " + upstream.unavailability()};
  if (upstream.settings().database != config::Upstream::kAll && names_a_database(*listed, words)) {
    return Error{fmt::format("ERR {}", kStaysWithUpstream)};
  }
  // A transaction is sent only at its end, too late for the upstream to turn one command down.
  const bool can_ask = !client.is_queuing() && !client.only_listens();
  return listed->has(Command::kUnlisted) && !can_ask ? nullptr : listed;
}

}  // namespace larder::commands
