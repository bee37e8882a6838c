#include <sstream>

#include "client/cli/command.hpp"

namespace larder::cli {
namespace {

Action ping(Arguments&) {
  return [](const Context& c) {
    Status status = c.client.ping();
    if (status) c.out.line("PONG");
    return status;
  };
}

Action info(Arguments& args) {
  return [section = args.more() ? args.text("section") : ""](const Context& c) -> Status {
    auto text = c.client.info(section);
    if (!text) return text;
    std::istringstream lines(*text);
    for (std::string line; std::getline(lines, line);) {
      if (line.ends_with('\r')) line.pop_back();  // it would end up in a script's variable
      c.out.line(line);
    }
    return text->empty() ? LARDER_MISS : LARDER_OK;
  };
}

Action config_get(Arguments& args) {
  return [pattern = args.text("pattern")](const Context& c) -> Status {
    auto settings = c.client.config_get(pattern);
    if (!settings) return settings;
    for (const auto& [name, value] : *settings) {
      c.out.item(name);
      c.out.item(value);
    }
    return settings->empty() ? LARDER_MISS : LARDER_OK;
  };
}

Action config_set(Arguments& args) {
  const std::string name = args.text("name");
  const std::string value = args.text("value");
  return [=](const Context& c) { return c.print_ok(c.client.config_set(name, value)); };
}

Action config(Arguments& args) {
  if (args.accept("get")) return config_get(args);
  if (args.accept("set")) return config_set(args);
  args.fail("GET or SET must come next");
  return {};
}

}  // namespace

std::vector<Command> server_commands() {
  return {
      {"ping", "", "Check that the daemon answers", ping},
      {"info", "[SECTION]", "Print statistics as name:value lines", info},
      {"config", "GET PATTERN | SET NAME VALUE", "Print settings, or change one", config},
  };
}

}  // namespace larder::cli
