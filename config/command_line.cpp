#include "config/command_line.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include "base/text.hpp"
#include "config/setting_table.hpp"

namespace larder::config {
namespace {

constexpr int kUsageStatus = 2;

// The name in "--name" or "--name=value".
std::string_view flag_name(std::string_view argument) {
  return argument.substr(0, argument.find('=')).substr(2);
}

// Last first, as CLI11 wants them, and with "--MaxMemory_Policy" spelt as the table spells it.
std::vector<std::string> canonical_arguments(int argc, const char* const* argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    std::string& argument = arguments.emplace_back(argv[i]);
    if (!argument.starts_with("--")) continue;
    const std::string_view name = flag_name(argument);
    if (const auto setting = find_setting(name)) argument.replace(2, name.size(), (*setting)->name);
  }
  return arguments;
}

void add_setting(CLI::App& app, const Setting& setting, Assignments& flags) {
  const std::string name(setting.name);
  const auto record = [&flags, name](const std::string& value) { flags.emplace_back(name, value); };
  app.add_option_function<std::string>("--" + name, record, std::string(setting.help))
      ->type_name(std::string(setting.field.kind))
      ->default_str(setting.shown(setting.field.print(Settings())))
      ->take_last()
      ->group(setting.change == Change::kLive ? "Settings" : "Settings fixed at start");
}

std::string explain_stray(std::string_view argument) {
  if (argument.starts_with("--")) {
    if (const auto setting = find_setting(flag_name(argument)); !setting) {
      return setting.error().message;
    }
  }
  return fmt::format("unexpected argument {}; use --config FILE or --name value", quote(argument));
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

  try {
    app.parse(canonical_arguments(argc, argv));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageStatus;
  }
  if (const auto strays = app.remaining(); !strays.empty()) {
    fmt::print(stderr, "larderd: {}\n", explain_stray(strays.front()));
    return kUsageStatus;
  }
  return line;
}

}  // namespace larder::config
