#include "client/cli/options.hpp"

#include <fmt/format.h>
#include <getopt.h>

#include <array>

#include "base/text.hpp"
#include "client/cli/command.hpp"

namespace larder::cli {
namespace {

constexpr int64_t kMaxTimeoutMs = 86'400'000;

enum LongOnly { kTimeout = 256, kRaw, kJson, kPost, kVersion };

constexpr auto kLongOptions = std::to_array<option>({
    {"socket", required_argument, nullptr, 's'},
    {"database", required_argument, nullptr, 'n'},
    {"timeout", required_argument, nullptr, kTimeout},
    {"raw", no_argument, nullptr, kRaw},
    {"json", no_argument, nullptr, kJson},
    {"null", no_argument, nullptr, '0'},
    {"post", no_argument, nullptr, kPost},
    {"help", no_argument, nullptr, 'h'},
    {"version", no_argument, nullptr, kVersion},
    {},
});

Result<int64_t> in_range(std::string_view what, std::string_view text, int64_t low, int64_t high) {
  const std::optional<int64_t> number = parse_integer(text);
  if (number && *number >= low && *number <= high) return *number;
  return Error{fmt::format("the {} must be {} to {}, not {}", what, low, high, quote(text))};
}

}  // namespace

Result<Options> parse_options(int argc, char** argv) {
  Options options;
  for (;;) {
    const std::string_view word = optind < argc ? argv[optind] : "";
    switch (getopt_long(argc, argv, "+:s:n:x0h", kLongOptions.data(), nullptr)) {
      case -1: options.words.assign(argv + optind, argv + argc); return options;
      case 's':
        // An unset shell variable must not send the command to the default daemon.
        if (*optarg == '\0') return Error{"the socket's path is empty"};
        options.socket = optarg;
        break;
      case 'n': {
        const auto database = in_range("database", optarg, 0, LARDER_DATABASES - 1);
        if (!database) return database.error();
        options.database = static_cast<int>(*database);
        break;
      }
      case kTimeout: {
        const auto timeout = in_range("timeout in milliseconds", optarg, 1, kMaxTimeoutMs);
        if (!timeout) return timeout.error();
        options.timeout = std::chrono::milliseconds(*timeout);
        break;
      }
      case 'x': options.read_input = true; break;
      case '0': options.null = true; break;
      case kRaw: options.raw = true; break;
      case kJson: options.json = true; break;
      case kPost: options.post = true; break;
      case 'h': options.help = true; break;
      case kVersion: options.version = true; break;
      case ':': return Error{quote(word) + " needs a value"};
      // What follows an = may be a password.
      default: return Error{"unknown option " + quote(word.substr(0, word.find('=')))};
    }
  }
}

std::string help_text() {
  return R"(usage: larder-cli [OPTION]... COMMAND [ARGUMENT]...

Options, which come before the command:
  -s, --socket PATH   Default: $LARDER_SOCKET, else your own daemon's, else the system's
  -n, --database N    0 to 15; default 0, or all local ones for export and import
      --timeout MS    The longest wait for each answer; default 1000, and more for Files
  -x                  Read the value, or else the last argument, from standard input
      --raw           Print exact bytes on a terminal too
      --json          Print JSON, from eval, call, collections and the commands that only read
  -0, --null          End lines with NUL, for keys and values that hold newlines
      --post          Return once the write is queued, and print nothing
  -h, --help          Print this; "COMMAND --help" or "help COMMAND" describes one command
      --version
)" + describe_commands() +
         R"(
EXPIRY is EX SECONDS, PX MS, EXAT UNIX_SECONDS or PXAT UNIX_MS. Commands take any letter case.
URL is redis://[USER:PASSWORD@]HOST[:PORT][/DB]; the password may be in $REDISCLI_AUTH instead.

Exit status: 0 done, 1 miss or condition failed, 2 usage, 3 daemon unavailable, 4 refused,
5 outcome unknown, 6 input or output failed, 7 a fault in a file, 8 a script's error,
9 export, import or backup left some keys out.)";
}

}  // namespace larder::cli
