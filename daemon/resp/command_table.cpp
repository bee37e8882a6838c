// Finding commands, and COMMAND, which describes them.
#include "daemon/resp/command_table.hpp"

#include <unordered_map>

#include "daemon/resp/call.hpp"

namespace larder::resp {
namespace {

constexpr size_t kLongestName = 16;

using Listings = std::unordered_map<std::string_view, Listing>;
const Listings& listings();

void describe_alone(Output& out, const Command& command) {
  constexpr std::array<std::pair<Command::Flag, std::string_view>, 4> kNames = {
      {{Command::kWrites, "write"},
       {Command::kReads, "readonly"},
       {Command::kBeforeAuth, "no_auth"},
       {Command::kNotInMulti, "no_multi"}}};
  out.array(10);
  out.bulk(command.name);
  out.integer(command.arity);
  out.set(std::ranges::count_if(kNames, [&](auto named) { return command.has(named.first); }));
  for (const auto& [flag, name] : kNames) {
    if (command.has(flag)) out.status(name);
  }
  for (const int each : {command.keys.first, command.keys.last, command.keys.step}) {
    out.integer(each);
  }
  // No ACL categories, tips or key specifications. The subcommands come next.
  for (int empty = 0; empty < 3; ++empty) out.set(0);
}

void describe(Output& out, const Listing* listing) {
  if (listing == nullptr) return out.null();
  describe_alone(out, *listing->command);
  out.array(listing->subcommands.size());
  for (const Command* subcommand : listing->subcommands) {
    describe_alone(out, *subcommand);
    out.array(0);
  }
}

void describe_commands(Call& call) {
  const bool all = call.size() <= 2;
  call.out.array(all ? listings().size() : call.size() - 2);
  if (all) {
    for (const auto& [name, listing] : listings()) describe(call.out, &listing);
  }
  for (size_t i = 2; i < call.size(); ++i) describe(call.out, find_listing(call[i]));
}

void list_commands(Call& call) {
  call.out.array(listings().size());
  for (const auto& [name, listing] : listings()) call.out.bulk(name);
}

void get_keys(Call& call) {
  const Words words = call.words.subspan(2);
  const Listing* listing = find_listing(words[0]);
  if (listing == nullptr) return call.error("Invalid command specified");
  const Command* command = words.size() > 1 ? listing->find_subcommand(words[1]) : nullptr;
  if (command == nullptr) command = listing->command;
  if (command->keys.step == 0) return call.error("The command has no key arguments");
  if (!command->takes(words.size())) {
    return call.error("Invalid number of arguments specified for command");
  }
  std::vector<std::string_view> keys;
  command->for_each_key(words, [&](std::string_view key) { keys.push_back(key); });
  call.out.bulks(keys);
}

constexpr Command kOwnCommands[] = {
    {"command", -1, describe_commands},
    {"command|count", 2, [](Call& call) { call.count(listings().size()); }},
    {"command|docs", -2, [](Call& call) { call.out.map(0); }},
    {"command|getkeys", -3, get_keys},
    {"command|help", 2, list_subcommands},
    {"command|info", -2, describe_commands},
    {"command|list", 2, list_commands},
};

const Listings& listings() {
  static const Listings kListings = [] {
    Listings all;
    for (const Family family :
         {string_commands(), key_commands(), deadline_commands(), connection_commands(),
          server_commands(), transaction_commands(), pubsub_commands(), Family(kOwnCommands)}) {
      for (const Command& command : family) {
        const size_t bar = command.name.find('|');
        Listing& listing = all[command.name.substr(0, bar)];
        if (bar == std::string_view::npos) {
          listing.command = &command;
        } else {
          listing.subcommands.push_back(&command);
        }
      }
    }
    return all;
  }();
  return kListings;
}

}  // namespace

const Command* Listing::find_subcommand(std::string_view word) const {
  for (const Command* each : subcommands) {
    if (equals_lower(word, each->name.substr(command->name.size() + 1))) return each;
  }
  return nullptr;
}

const Listing* find_listing(std::string_view name) {
  if (name.size() > kLongestName) return nullptr;
  const auto found = listings().find(to_lower(name));
  return found == listings().end() ? nullptr : &found->second;
}

void list_subcommands(Call& call) {
  const Listing& listing = *find_listing(call[0]);
  call.out.array(1 + listing.subcommands.size());
  call.out.status(to_upper(listing.command->name) + " <subcommand> [<arg> ...]. Subcommands are:");
  for (const Command* each : listing.subcommands) {
    call.out.status(to_upper(each->name.substr(listing.command->name.size() + 1)));
  }
}

}  // namespace larder::resp
