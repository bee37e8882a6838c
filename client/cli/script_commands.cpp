#include <fmt/format.h>

#include "base/text.hpp"
#include "client/cli/command.hpp"
#include "client/cli/reply_output.hpp"

namespace larder::cli {
namespace {

Outcome print_answer(const Context& c, const Answer<Reply>& reply) {
  // A script chooses its error's text, and may take it from a stored value.
  if (!reply) return {exit_code_of(reply.code()), printable(reply.message())};
  print_reply(c, *reply);
  return reply->is_null() ? kDeclined : kDone;
}

Action eval(Arguments& args) {
  const std::string_view script = args.word("script");
  const int64_t key_count = args.integer("number of keys");
  if (key_count < 0) args.fail("the number of keys must be 0 or more");
  std::vector<std::string_view> keys;
  std::vector<std::string_view> arguments;
  while (args.more()) (std::ssize(keys) < key_count ? keys : arguments).push_back(args.word("key"));
  if (std::ssize(keys) < key_count)
    args.fail(fmt::format("the number of keys is {}, but {} follow it", key_count, keys.size()));

  return [=](const Context& c) { return print_answer(c, c.client.eval(script, keys, arguments)); };
}

Action call(Arguments& args) {
  std::vector<std::string_view> words = {args.word("command")};
  while (args.more()) words.push_back(args.word("argument"));
  const bool is_script = equals_lower(words[0], "eval") || equals_lower(words[0], "evalsha");
  return [=](const Context& c) {
    const Answer<Reply> reply = c.client.command(words);
    return reply || is_script ? print_answer(c, reply) : outcome_of_command(reply);
  };
}

}  // namespace

std::vector<Command> script_commands() {
  return {
      with_json({"eval", "SCRIPT NUMKEYS [KEY]... [ARG]...",
                 "Run a Lua script, and print its reply", eval}),
      with_json({"call", "COMMAND [ARG]...", "Run any Redis command that Larder has", call}),
  };
}

}  // namespace larder::cli
