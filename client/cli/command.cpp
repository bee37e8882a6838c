#include "client/cli/command.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace larder::cli {
namespace {

struct Family {
  std::string_view title;
  std::vector<Command> commands;
};

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
      {"Reading", read_commands()},      {"Writing", write_commands()},
      {"Expiry", expiry_commands()},     {"Hashes", hash_commands()},
      {"Sets", set_commands()},          {"Sorted sets", sorted_set_commands()},
      {"Lists", list_commands()},        {"Scripts and other commands", script_commands()},
      {"The daemon", server_commands()}, {"Traffic", traffic_commands()},
      {"Files", file_commands()},
  };
  return all;
}

}  // namespace

Status Context::print_ok(Status status) const {
  if (status.failed() || post) return status;
  if (status) {
    out.line("OK");
  } else {
    out.value(std::nullopt);
  }
  return status;
}

Status Context::print_flag(Status status) const {
  if (!status.failed() && !post) out.number(status ? 1 : 0);
  return status;
}

Status Context::print_value(const Answer<std::string>& answer) const {
  if (!answer.failed()) out.value(answer ? std::optional<std::string_view>(*answer) : std::nullopt);
  return answer;
}

Status Context::print_count(std::span<const std::string_view> keys,
                            const std::function<Status(std::string_view)>& each) const {
  // Up front, or DEL would stop half-way.
  for (const std::string_view key : keys) {
    if (key.size() > LARDER_MAX_KEY_SIZE) {
      return {LARDER_TOO_LARGE, fmt::format("a key of {} bytes is over the limit of {}", key.size(),
                                            LARDER_MAX_KEY_SIZE)};
    }
  }
  int64_t found = 0;
  for (const std::string_view key : keys) {
    Status status = each(key);
    if (status.failed()) return status;
    if (status) ++found;
  }
  if (!post) out.number(found);
  return found == std::ssize(keys) ? LARDER_OK : LARDER_MISS;
}

std::string Command::usage() const {
  return fmt::format("{}{}{}", name, syntax.empty() ? "" : " ", syntax);
}

const Command* find_command(std::string_view name) {
  const std::string lower = to_lower(name);
  for (const Family& family : families()) {
    const auto found = std::ranges::find(family.commands, lower, &Command::name);
    if (found != family.commands.end()) return &*found;
  }
  return nullptr;
}

std::string describe_commands() {
  constexpr size_t kColumn = 30;
  std::string text;
  for (const Family& family : families()) {
    text += fmt::format("\n{}:\n", family.title);
    for (const Command& command : family.commands) {
      std::string usage = command.usage();
      if (usage.size() > kColumn) text += fmt::format("  {}\n", std::exchange(usage, ""));
      text += fmt::format("  {:{}} {}\n", usage, kColumn, command.summary);
    }
  }
  return text;
}

}  // namespace larder::cli
