#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>

#include "base/text.hpp"
#include "client/cli/command.hpp"
#include "client/cli/exit_code.hpp"
#include "client/cli/options.hpp"

namespace larder::cli {
namespace {

ExitCode complain(ExitCode code, const std::string& message) {
  std::fprintf(stderr, "larder-cli: %s\n", message.c_str());
  return code;
}

ExitCode report(const Outcome& outcome) {
  return outcome.message.empty() ? outcome.code : complain(outcome.code, outcome.message);
}

ExitCode unknown_command(std::string_view name) {
  return complain(kUsage, "unknown command " + quote(name) +
                              "; see larder-cli --help, or put call before a Redis command");
}

ExitCode read_input(std::string& input) {
  std::array<char, 65536> piece;
  while (const size_t size = std::fread(piece.data(), 1, piece.size(), stdin)) {
    if (input.size() + size > LARDER_MAX_VALUE_SIZE) {
      return complain(kRefused, "standard input is over the limit of 64 MiB for a value");
    }
    input.append(piece.data(), size);
  }
  if (std::ferror(stdin) == 0) return kDone;
  return complain(kInputOutput, "cannot read standard input: " + describe_errno(errno));
}

ExitCode help(std::span<const std::string_view> topics, Output& out) {
  if (topics.empty()) out.line(help_text());
  for (const std::string_view name : topics) {
    const Command* command = find_command(name);
    if (command == nullptr) return unknown_command(name);
    out.line(fmt::format("usage: larder-cli {}\n{}", command->usage(), command->summary));
  }
  return kDone;
}

ExitCode execute(const Command& command, Options options, Output& out) {
  if (command.json == JsonOption::kAnywhere && std::erase(options.words, "--json") != 0)
    options.json = true;
  if (options.json && command.json == JsonOption::kNowhere) {
    return complain(kUsage, fmt::format("{} cannot take --json", command.name));
  }
  if (options.post && !command.postable) {
    return complain(kUsage,
                    fmt::format("{} gives an answer, so it cannot take --post", command.name));
  }
  std::optional<std::string> input;
  if (options.read_input) {
    if (const ExitCode code = read_input(input.emplace()); code != kDone) return code;
  }
  Arguments arguments(std::span(options.words).subspan(1), input);
  const Action action = command.parse(arguments);
  if (const Result<> parsed = arguments.finish(); !parsed) {
    return complain(
        kUsage, fmt::format("{}\nusage: larder-cli {}", parsed.error().message, command.usage()));
  }

  if (!command.needs_daemon) return report(action({Client(), out, options.post, options}));
  const Answer<Client> client = options.connect(options.database.value_or(0), command.timeout);
  if (!client) return report(client);
  return report(action({*client, out, options.post, options}));
}

ExitCode dispatch(const Options& options, Output& out) {
  if (options.version) {
    out.line(fmt::format("larder-cli {}", larder_version()));
    return kDone;
  }
  if (options.help) return help(options.words, out);
  if (options.words.empty()) return complain(kUsage, "no command; see larder-cli --help");
  const std::string_view name = options.words.front();
  if (to_lower(name) == "help") return help(std::span(options.words).subspan(1), out);
  const Command* command = find_command(name);
  return command != nullptr ? execute(*command, options, out) : unknown_command(name);
}

ExitCode run(int argc, char** argv) {
  const Result<Options> options = parse_options(argc, argv);
  if (!options) return complain(kUsage, options.error().message + "; see larder-cli --help");
  Output out(options->raw || isatty(STDOUT_FILENO) == 0, options->null ? '\0' : '\n');
  const ExitCode code = dispatch(*options, out);
  const Result<> written = out.finish();
  return written ? code : complain(kInputOutput, written.error().message);
}

}  // namespace
}  // namespace larder::cli

int main(int argc, char** argv) { return larder::cli::run(argc, argv); }
