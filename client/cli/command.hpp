// The table of commands. A new family is a file with a function like read_commands(), which is
// declared here and listed in command.cpp.
#pragma once

#include <functional>
#include <larder/larder.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/arguments.hpp"
#include "client/cli/exit_code.hpp"
#include "client/cli/options.hpp"
#include "client/cli/output.hpp"

namespace larder::cli {

// What a command runs with. Each print_ passes its status on, and prints nothing for a failure.
struct Context {
  const Client& client;
  Output& out;
  bool post;
  const Options& options;

  Writer writer() const { return post ? client.post() : Writer(client); }

  // OK, or a miss.
  Status print_ok(Status status) const;
  // 1 or 0.
  Status print_flag(Status status) const;
  Status print_value(const Answer<std::string>& answer) const;
  // Calls `each` for every key and prints how many it found. A miss unless it found all.
  Status print_count(std::span<const std::string_view> keys,
                     const std::function<Status(std::string_view)>& each) const;
};

// A command is parsed whole before the daemon is contacted, so a mistake changes nothing.
using Action = std::function<Outcome(const Context&)>;

// Where a command takes --json. After one that takes keys, it would be a key.
enum class JsonOption { kNowhere, kBefore, kAnywhere };

struct Command {
  std::string_view name;  // lower case
  std::string_view syntax;
  std::string_view summary;
  std::function<Action(Arguments&)> parse;
  bool postable = false;
  bool needs_daemon = true;                                     // if not, its client is not open
  std::chrono::milliseconds timeout = ClientOptions().timeout;  // unless --timeout is given
  JsonOption json = JsonOption::kNowhere;

  std::string usage() const;
};

inline constexpr bool kPostable = true;

inline Command with_json(Command command, JsonOption where = JsonOption::kBefore) {
  command.json = where;
  return command;
}

Action parse_hot_keys(Arguments& args);
Action parse_prefixes(Arguments& args);
Action parse_top(Arguments& args);

std::vector<Command> read_commands();
std::vector<Command> write_commands();
std::vector<Command> expiry_commands();
std::vector<Command> hash_commands();
std::vector<Command> set_commands();
std::vector<Command> sorted_set_commands();
std::vector<Command> list_commands();
std::vector<Command> script_commands();
std::vector<Command> server_commands();
std::vector<Command> traffic_commands();
std::vector<Command> file_commands();

// In any letter case. Null if there is none.
const Command* find_command(std::string_view name);
std::string describe_commands();

}  // namespace larder::cli
