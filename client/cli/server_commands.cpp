#include <fmt/format.h>

#include <sstream>

#include "base/text.hpp"
#include "client/cli/activity.hpp"
#include "client/cli/command.hpp"
#include "client/cli/info.hpp"

namespace larder::cli {
namespace {

Action ping(Arguments&) {
  return [](const Context& c) {
    Status status = c.client.ping();
    if (status) c.out.line(c.options.json ? R"("PONG")" : "PONG");
    return status;
  };
}

Action info(Arguments& args) {
  return [section = args.more() ? args.text("section") : ""](const Context& c) -> Status {
    auto text = c.client.info(section);
    if (!text) return text;
    if (c.options.json) {
      c.out.line(to_text(parse_info(*text)));
      return text->empty() ? LARDER_MISS : LARDER_OK;
    }
    std::istringstream lines(*text);
    for (std::string line; std::getline(lines, line);) {
      if (line.ends_with('\r')) line.pop_back();  // it would end up in a script's variable
      c.out.line(line);
    }
    return text->empty() ? LARDER_MISS : LARDER_OK;
  };
}

Action metrics(Arguments&) {
  return [](const Context& c) -> Status {
    auto text = c.client.info("metrics");
    if (!text) return text;
    if (text->empty()) return {LARDER_INCOMPATIBLE, "this daemon has no metrics; upgrade larderd"};
    std::istringstream lines(*text);
    for (std::string line; std::getline(lines, line);) c.out.line(line);
    return {};
  };
}

Action clients(Arguments&) {
  return [](const Context& c) -> Status {
    auto text = c.client.info("clientstats");
    if (!text) return text;
    if (text->empty())
      return {LARDER_INCOMPATIBLE, "this daemon has no counts by client name; upgrade larderd"};
    std::vector<ClientCounts> all = clients_in(parse_info(*text));
    sort_by_misses(all);
    constexpr std::string_view kRow = "{:>12} {:>12} {:>9} {:>12} {:>11}  {}";
    if (!c.options.json)
      c.out.line(fmt::format(kRow, "HITS", "MISSES", "HIT RATIO", "WRITES", "CONNECTIONS", "NAME"));
    for (const ClientCounts& each : all) {
      c.out.line(c.options.json ? to_text(client_json(each))
                                : fmt::format(kRow, each.hits, each.misses,
                                              percent(hit_ratio(each.hits, each.misses)),
                                              each.writes, each.connections, quote(each.name)));
    }
    return {};
  };
}

Action config_get(Arguments& args) {
  return [pattern = args.text("pattern")](const Context& c) -> Status {
    auto settings = c.client.config_get(pattern);
    if (!settings) return settings;
    if (c.options.json) {
      JsonValue object = JsonValue::object();
      for (const auto& [name, value] : *settings) put_bytes(object, name, value);
      c.out.line(to_text(object));
    } else {
      for (const auto& [name, value] : *settings) {
        c.out.item(name);
        c.out.item(value);
      }
    }
    return settings->empty() ? LARDER_MISS : LARDER_OK;
  };
}

Action config_set(Arguments& args) {
  const std::string name = args.text("name");
  const std::string value = args.text("value");
  return [=](const Context& c) {
    Status status = c.client.config_set(name, value);
    if (status) c.out.line(c.options.json ? R"("OK")" : "OK");
    return status;
  };
}

// In a transparent database, a Redis command is meant for the upstream, and CONFIG is refused.
// So this goes through one of the other databases.
Outcome config_resetstat(const Context& c) {
  const Answer<std::string> text = c.client.info("upstream");
  if (!text) return text;
  const std::vector<int> local = numbers_of(~upstreams_in(parse_info(*text)).transparent);
  if (local.empty()) {
    return {kRefused, "every database is transparent, so only a restart resets the statistics"};
  }
  const Answer<Client> client = c.options.connect(local.front(), ClientOptions().timeout);
  if (!client) return client;
  const std::vector<std::string_view> words = {"config", "resetstat"};
  const Answer<Reply> reply = client->command(words);
  if (!reply) return outcome_of_command(reply);
  c.out.line(c.options.json ? R"("OK")" : "OK");
  return kDone;
}

Action config(Arguments& args) {
  if (args.accept("get")) return config_get(args);
  if (args.accept("set")) return config_set(args);
  if (args.accept("resetstat")) return config_resetstat;
  args.fail("GET, SET or RESETSTAT must come next");
  return {};
}

}  // namespace

std::vector<Command> server_commands() {
  using enum JsonOption;
  return {
      with_json({"ping", "", "Check that the daemon answers", ping}, kAnywhere),
      with_json({"info", "[SECTION]", "Print statistics as name:value lines", info}, kAnywhere),
      with_json({"config", "GET PATTERN | SET NAME VALUE | RESETSTAT",
                 "Print settings, change one, or zero the statistics", config},
                kAnywhere),
      with_json(
          {"top", "[--interval SECONDS] [--count N]", "Watch the cache live; q quits", parse_top},
          kAnywhere),
      with_json({"clients", "", "Print hits, misses and writes by client name", clients},
                kAnywhere),
      {"metrics", "", "Print metrics in Prometheus's text format", metrics},
      with_json({"prefixes", "[--separator TEXT] [--depth N] [--limit ROWS] [--match PATTERN]",
                 "Print keys and bytes by key prefix", parse_prefixes},
                kAnywhere),
  };
}

}  // namespace larder::cli
