#include <fmt/core.h>

#include "base/text.hpp"
#include "client/cli/command.hpp"
#include "client/cli/reply_output.hpp"

namespace larder::cli {
namespace {

Action eval(Arguments& args) {
  const std::string_view script = args.word("script");
  const int64_t key_count = args.integer("number of keys");
  if (key_count < 0) args.fail("the number of keys must be 0 or more");
  std::vector<std::string_view> keys;
  std::vector<std::string_view> arguments;
  while (args.more()) (std::ssize(keys) < key_count ? keys : arguments).push_back(args.word("key"));
  if (std::ssize(keys) < key_count)
    args.fail(fmt::format("the number of keys is {}, but {} follow it", key_count, keys.size()));

  return [=](const Context& c) -> Outcome {
    const Answer<Reply> reply = c.client.eval(script, keys, arguments);
    // A script chooses its error's text, and may take it from a stored value.
    if (!reply) return {exit_code_of(reply.code()), printable(reply.message())};
    if (c.options.json) {
      print_reply_as_json(c.out, *reply);
    } else {
      print_reply(c.out, *reply);
    }
    return reply->is_null() ? kDeclined : kDone;
  };
}

}  // namespace

std::vector<Command> script_commands() {
  return {with_json(
      {"eval", "SCRIPT NUMKEYS [KEY]... [ARG]...", "Run a Lua script, and print its reply", eval})};
}

}  // namespace larder::cli
