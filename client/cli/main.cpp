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

std::string help_for(const Command& command) {
  return fmt::format("usage: larder-cli {}\n{}", command.usage(), command.summary);
}

ExitCode help(std::span<const std::string_view> topics, Output& out) {
  if (topics.empty()) out.line(help_text());
  for (const std::string_view name : topics) {
    const Command* command = find_command(name);
    if (command == nullptr) return unknown_command(name);
    out.line(help_for(*command));
  }
  return kDone;
}

// Whether "COMMAND --help" is also a whole command on the key or pattern "--help", as with get.
bool takes_help_as_key(const Command& command, const Options& options) {
  if (!command.syntax.starts_with("KEY") && !command.syntax.starts_with("PATTERN")) return false;
  Arguments arguments(std::span(options.words).subspan(1), std::nullopt);
  command.parse(arguments);
  return static_cast<bool>(arguments.finish());
}

// Answers "COMMAND --help", and says whether it did. Among other arguments that word is data.
bool answer_help(const Command& command, const Options& options, Output& out) {
  if (options.words.size() != 2 || options.words[1] != "--help" || options.read_input) return false;
  // Such a command hands its options to another program, which has the longer help.
  if (command.name == "advise") return false;
  // A script that runs get "$key" must never be given the help as the key's value.
  if (out.is_raw() && takes_help_as_key(command, options)) {
    complain(kDone, "taking --help as a key, since the output is raw\n" + help_for(command));
    return false;
  }
  out.line(help_for(command));
  return true;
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
  if (command == nullptr) return unknown_command(name);
  return answer_help(*command, options, out) ? kDone : execute(*command, options, out);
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
