#include "config/command_line.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>

#include "base/text.hpp"
#include "config/password.hpp"
#include "config/setting_table.hpp"

namespace larder::config {
namespace {

constexpr int kUsageStatus = 2;

// The name in "--name" or "--name=value".
std::string_view flag_name(std::string_view argument) {
  return argument.substr(0, argument.find('=')).substr(2);
}

bool is_flag(const CLI::App& app, std::string_view argument) {
  const std::string name(argument.substr(0, argument.find('=')));
  return name.starts_with("--") && app.get_option_no_throw(name) != nullptr;
}

struct Arguments {
  std::vector<std::string> for_parser;  // last first, as CLI11 wants them
  Assignments secrets;
};

// Spells "--MaxMemory_Policy" as the table does. Secrets are kept from CLI11, which gives a meaning
// to values such as "%%", and would take the argument after "--name=" as the value.
Result<Arguments> sort_arguments(const CLI::App& app, std::span<const char* const> words) {
  Arguments arguments;
  for (size_t i = 0; i < words.size(); ++i) {
    std::string word = words[i];
    const auto setting = find_setting(word.starts_with("--") ? flag_name(word) : "");
    if (setting) word.replace(2, flag_name(word).size(), (*setting)->name);
    if (!setting || !(*setting)->secret) {
      arguments.for_parser.push_back(word);
    } else if (const size_t equals = word.find('='); equals != word.npos) {
      arguments.secrets.emplace_back((*setting)->name, word.substr(equals + 1));
    } else if (++i < words.size() && !is_flag(app, words[i])) {
      arguments.secrets.emplace_back((*setting)->name, words[i]);
    } else {
      // An empty shell variable leaves a flag with no value. The next flag must
      // not become the password.
      return Error{fmt::format("{0} has no value; write {0}=VALUE", word)};
    }
  }
  std::ranges::reverse(arguments.for_parser);
  return arguments;
}

void add_setting(CLI::App& app, const Setting& setting, Assignments& flags) {
  const std::string name(setting.name);
  const auto record = [&flags, name](const std::string& value) { flags.emplace_back(name, value); };
  app.add_option_function<std::string>("--" + name, record, std::string(setting.help))
      ->type_name(std::string(setting.field.kind))
      ->default_str(setting.shown(setting.field.print(Settings())))
      ->take_last()
      ->group(setting.change == Change::kFixedAtStart ? "Settings fixed at start" : "Settings");
}

std::string explain_stray(std::string_view argument, bool has_secret) {
  if (argument.starts_with("--")) {
    if (const auto setting = find_setting(flag_name(argument)); !setting) {
      return setting.error().message;
    }
  }
  if (has_secret || may_hold_password(argument)) {
    return "unexpected argument, which is not shown as it may hold a password; use --config FILE "
           "or --name value, and quote a value that has spaces";
  }
  return fmt::format("unexpected argument {}; use --config FILE or --name value", quote(argument));
}

int usage_error(std::string_view message) {
  fmt::print(stderr, "larderd: {}\n", message);
  return kUsageStatus;
}

}  // namespace

std::variant<CommandLine, int> parse_command_line(int argc, const char* const* argv) {
  CommandLine line;
  CLI::App app("A cache shared by all the processes of one Linux host.", "larderd");
  app.get_formatter()->column_width(40);
  app.allow_extras();  // reported below, with the nearest name
  app.set_version_flag("--version", "larderd " LARDER_VERSION);
  app.add_option_function<std::string>(
         "-c,--config", [&](const std::string& file) { line.file = file; },
         "Read settings from this TOML file; flags win")
      ->type_name("FILE");
  app.add_flag("--check", line.check, "Check the settings, print them and exit");
  for (const Setting& setting : all_settings()) add_setting(app, setting, line.flags);

  auto arguments = sort_arguments(app, {argv + 1, argv + argc});
  if (!arguments) return usage_error(arguments.error().message);
  line.flags = arguments->secrets;
  try {
    app.parse(arguments->for_parser);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageStatus;
  }
  if (const auto strays = app.remaining(); !strays.empty()) {
    return usage_error(explain_stray(strays.front(), !arguments->secrets.empty()));
  }
  return line;
}

}  // namespace larder::config
