// Finding commands, and COMMAND, which describes them.
#include "daemon/commands/command_table.hpp"

#include "daemon/commands/call.hpp"

namespace larder::commands {
namespace {

using Listing = CommandTable::Listing;

const CommandTable::Listings& listings(const Call& call) {
  return call.commands.table().listings();
}

void describe_alone(reply::Writer& out, const Command& command) {
  constexpr std::array<std::pair<Command::Flag, std::string_view>, 5> kNames = {
      {{Command::kWrites, "write"},
       {Command::kReads, "readonly"},
       {Command::kNotInScripts, "noscript"},
       {Command::kBeforeAuth, "no_auth"},
       {Command::kNotInMulti, "no_multi"}}};
  out.array(10);
  out.bulk(command.name);
  out.integer(command.arity);
  const bool counts_keys = command.keys.counted_by != 0;
  out.set(std::ranges::count_if(kNames, [&](auto named) { return command.has(named.first); }) +
          (counts_keys ? 1 : 0));
  for (const auto& [flag, name] : kNames) {
    if (command.has(flag)) out.status(name);
  }
  if (counts_keys) out.status("movablekeys");
  for (const int each : {command.keys.first, command.keys.last, command.keys.step}) {
    out.integer(each);
  }
  // No ACL categories, tips or key specifications. The subcommands come next.
  for (int empty = 0; empty < 3; ++empty) out.set(0);
}

void describe(reply::Writer& out, const Listing* listing) {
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
  call.out.array(all ? listings(call).size() : call.size() - 2);
  if (all) {
    for (const auto& [name, listing] : listings(call)) describe(call.out, &listing);
  }
  for (size_t i = 2; i < call.size(); ++i)
    describe(call.out, call.commands.table().find_listing(call[i]));
}

void list_names(Call& call) {
  call.out.array(listings(call).size());
  for (const auto& [name, listing] : listings(call)) call.out.bulk(name);
}

void get_keys(Call& call) {
  const Words words = call.words.subspan(2);
  const Command* command = call.commands.table().find(words);
  if (command == nullptr) return call.error("Invalid command specified");
  if (!command->has_keys()) {
    return call.error("The command has no key arguments");
  }
  if (!command->takes(words.size())) {
    return call.error("Invalid number of arguments specified for command");
  }
  // Of the commands that count their keys, only a script may have none.
  if (command->has(Command::kOnCollections) && command->keys.counted_by != 0 &&
      command->counted_keys(words).empty()) {
    return call.error("Invalid arguments specified for command");
  }
  std::vector<std::string_view> keys;
  command->for_each_key(words, [&](std::string_view key) { keys.push_back(key); });
  call.out.bulks(keys);
}

constexpr Command kOwnCommands[] = {
    {"command", -1, describe_commands},
    {"command|count", 2, [](Call& call) { call.out.count(listings(call).size()); }},
    {"command|docs", -2, [](Call& call) { call.out.map(0); }},
    {"command|getkeys", -3, get_keys},
    {"command|help", 2, list_subcommands},
    {"command|info", -2, describe_commands},
    {"command|list", 2, list_names},
};

}  // namespace

CommandTable::CommandTable() {
  for (const Family family :
       {string_commands(), key_commands(), walk_commands(), deadline_commands(), server_commands(),
        publish_commands(), script_commands(), Family(kOwnCommands)}) {
    add(family);
  }
  for (const Family family :
       {member_commands(), hash_commands(), set_commands(), list_commands(), score_commands(),
        range_commands(), pop_commands(), combining_commands()}) {
    add(family, Command::kOnCollections);
  }
  add(record_commands(), Command::kNotInScripts | Command::kNotInMulti);
}

void CommandTable::add(Family family, uint32_t flags) {
  for (const Command& row : family) {
    Command& command = rows_.emplace_back(row);
    command.flags |= flags;
    command.number = rows_.size() - 1;
    const size_t bar = command.name.find('|');
    Listing& listing = listings_[command.name.substr(0, bar)];
    if (bar == std::string_view::npos) {
      listing.command = &command;
    } else {
      listing.subcommands.push_back(&command);
    }
  }
}

const CommandTable::Listing* CommandTable::find_listing(std::string_view name) const {
  // Convert the name on the stack, since every command pays for this.
  std::array<char, 24> lower;
  if (name.size() > lower.size()) return nullptr;
  std::ranges::transform(name, lower.begin(), [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  });
  const auto found = listings_.find({lower.data(), name.size()});
  return found == listings_.end() ? nullptr : &found->second;
}

const Command* CommandTable::find(Words words) const {
  const Listing* listing = find_listing(words[0]);
  if (listing == nullptr) return nullptr;
  if (listing->subcommands.empty() || words.size() == 1) return listing->command;
  for (const Command* each : listing->subcommands) {
    if (equals_lower(words[1], each->name.substr(listing->command->name.size() + 1))) return each;
  }
  return nullptr;
}

void list_subcommands(Call& call) {
  const Listing& listing = *call.commands.table().find_listing(call[0]);
  call.out.array(1 + listing.subcommands.size());
  call.out.status(to_upper(listing.command->name) + " <subcommand> [<arg> ...]. Subcommands are:");
  for (const Command* each : listing.subcommands) {
    call.out.status(to_upper(each->name.substr(listing.command->name.size() + 1)));
  }
}

}  // namespace larder::commands
