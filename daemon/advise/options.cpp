#include "daemon/advise/options.hpp"

#include <fmt/format.h>
#include <getopt.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <sstream>

#include "base/text.hpp"
#include "config/setting_table.hpp"
#include "config/values.hpp"
#include "shm/segment.hpp"

namespace larder::advise {
namespace {

constexpr size_t kMaxSizes = 64;
constexpr int64_t kMaxRate = 1'000'000'000;

enum Flag {
  kSizesFlag = 256,
  kValueSizeFlag,
  kFormatFlag,
  kRateFlag,
  kSvgFlag,
  kMaxmemoryFlag,
  kPolicyFlag,
  kCheckFlag,
};

constexpr auto kFlags = std::to_array<option>({
    {"sizes", required_argument, nullptr, kSizesFlag},
    {"value-size", required_argument, nullptr, kValueSizeFlag},
    {"format", required_argument, nullptr, kFormatFlag},
    {"rate", required_argument, nullptr, kRateFlag},
    {"svg", required_argument, nullptr, kSvgFlag},
    {"maxmemory", required_argument, nullptr, kMaxmemoryFlag},
    {"maxmemory-policy", required_argument, nullptr, kPolicyFlag},
    {"check", no_argument, nullptr, kCheckFlag},
    {"help", no_argument, nullptr, 'h'},
    {},
});

Error bad_value(std::string_view flag, std::string_view text, const Error& why) {
  return {fmt::format("{}: {} {}", flag, quote(text), why.message)};
}

Result<uint64_t> parse_maxmemory(std::string_view text) {
  Result<uint64_t> size = config::parse_size(text);
  if (!size || (*size >= config::kMinMaxmemory && *size <= config::kMaxMaxmemory)) return size;
  return Error{"is outside the range of maxmemory, 1mb to 60gb"};
}

Result<> add_sizes(const std::string& list, std::vector<uint64_t>& sizes) {
  if (list.empty()) return Error{"--sizes is empty; write a list such as 64mb,1gb"};
  std::istringstream words(list);
  for (std::string word; std::getline(words, word, ',');) {
    const Result<uint64_t> size = parse_maxmemory(word);
    if (!size) return bad_value("--sizes", word, size.error());
    if (std::ranges::find(sizes, *size) == sizes.end()) sizes.push_back(*size);
    if (sizes.size() > kMaxSizes) return Error{"--sizes takes at most 64 sizes"};
  }
  std::ranges::sort(sizes);
  return {};
}

}  // namespace

Result<config::Policy> parse_policy(std::string_view name) {
  config::Settings settings;
  const config::Input input{std::string(name)};
  const Result<> known = (*config::find_setting("maxmemory-policy"))->assign(input, settings);
  if (!known) return known.error();
  return settings.maxmemory_policy;
}

Result<Options> parse_options(int argc, char** argv) {
  Options options;
  for (int flag = 0; (flag = getopt_long(argc, argv, ":h", kFlags.data(), nullptr)) != -1;) {
    switch (flag) {
      case kSizesFlag:
        if (const Result<> added = add_sizes(optarg, options.sizes); !added) return added.error();
        break;
      case kValueSizeFlag: {
        const Result<uint64_t> size = config::parse_size(optarg);
        if (!size) return bad_value("--value-size", optarg, size.error());
        if (*size > shm::kMaxValueSize) return bad_value("--value-size", optarg, {"is over 64mb"});
        options.value_size = static_cast<uint32_t>(*size);
        break;
      }
      case kFormatFlag: {
        constexpr std::array<std::string_view, 2> kNames = {"keys", "sizes"};
        const Result<size_t> choice = config::parse_choice(optarg, kNames);
        if (!choice) return bad_value("--format", optarg, choice.error());
        options.format = static_cast<Format>(*choice);
        break;
      }
      case kRateFlag: {
        const Result<int64_t> rate = config::parse_whole(optarg, 1, kMaxRate);
        if (!rate) return bad_value("--rate", optarg, rate.error());
        options.rate = *rate;
        break;
      }
      case kSvgFlag:
        if (*optarg == '\0') return Error{"--svg needs a file's name"};
        options.svg = optarg;
        break;
      case kMaxmemoryFlag: {
        const Result<uint64_t> size = parse_maxmemory(optarg);
        if (!size) return bad_value("--maxmemory", optarg, size.error());
        options.maxmemory = *size;
        break;
      }
      case kPolicyFlag: {
        const Result<config::Policy> policy = parse_policy(optarg);
        if (!policy) return bad_value("--maxmemory-policy", optarg, policy.error());
        options.policy = *policy;
        break;
      }
      case kCheckFlag: options.only_checks = true; break;
      case 'h': options.help = true; return options;
      case ':': return Error{quote(argv[optind - 1]) + " needs a value"};
      default:
        return Error{"unknown option " + quote(optopt != 0 ? fmt::format("-{:c}", optopt)
                                                           : std::string(argv[optind - 1]))};
    }
  }
  if (argc - optind != 1) return Error{"name one trace, or - for standard input, or use --live"};
  options.trace = argv[optind];
  if (std::error_code absent; std::filesystem::equivalent(options.trace, options.svg, absent)) {
    return Error{"--svg would overwrite the trace; name another file"};
  }
  return options;
}

}  // namespace larder::advise
