#include "daemon/lua/shebang.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace larder::lua {
namespace {

constexpr size_t kMaxShebangSize = 1024;
// These are about replicas, clusters and Redis's way of refusing writes. They change nothing here.
constexpr std::array<std::string_view, 4> kFlagsWithoutEffect = {
    "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"};

Error shebang_error(std::string_view problem, std::string_view word) {
  return {"ERR " + std::string(problem) + ": " + printable(word)};
}

}  // namespace

Result<Shebang> parse_shebang(std::string_view source) {
  if (!source.starts_with("#!")) return Shebang{};
  Shebang shebang{.size = source.find('\n')};
  if (shebang.size > kMaxShebangSize) return Error{"ERR Invalid script shebang"};

  const auto words = split_words(source.substr(0, shebang.size));
  if (words[0] != "#!lua") return shebang_error("Unexpected engine in script shebang", words[0]);
  for (size_t i = 1; i < words.size(); ++i) {
    constexpr std::string_view kOption = "flags=";
    if (!words[i].starts_with(kOption))
      return shebang_error("Unknown lua shebang option", words[i]);
    const std::string_view flags = words[i].substr(kOption.size());
    for (size_t start = 0; !flags.empty() && start <= flags.size();) {
      const std::string_view flag = flags.substr(start, flags.find(',', start) - start);
      start += flag.size() + 1;
      if (flag == "no-writes") {
        shebang.no_writes = true;
      } else if (std::count(kFlagsWithoutEffect.begin(), kFlagsWithoutEffect.end(), flag) == 0) {
        return shebang_error("Unexpected flag in script shebang", flag);
      }
    }
  }
  return shebang;
}

}  // namespace larder::lua
