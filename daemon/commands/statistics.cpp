#include "daemon/commands/statistics.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"

namespace larder::commands {
namespace {

Statistics::ByName::value_type& counter_for(Statistics::ByName& counts, std::string_view name) {
  if (const auto found = counts.find(name); found != counts.end()) return *found;
  return *counts.emplace(counts.size() < Statistics::kMaxNames ? name : Accounts::kOthers, 0).first;
}

// A script may give any text as an error. As in Redis, one without a code counts as ERR.
std::string_view code_of(std::string_view error) {
  const size_t end = error.substr(0, Statistics::kMaxNameSize).find(' ');
  return end == 0 || end == std::string_view::npos ? "ERR" : error.substr(0, end);
}

}  // namespace

void Statistics::count_error(const Accounts::Reference& client, std::string_view error) {
  ++totals_.errors;
  ++counter_for(errors_, code_of(error)).second;
  ++client.usage().errors;
  client.refusals().last_error = code_of(error);
}

void Statistics::count_unknown(const Accounts::Reference& client, std::string_view command) {
  const std::string name = to_lower(command.substr(0, kMaxNameSize));
  ++totals_.unknown_commands;
  ++client.usage().unknown_commands;
  client.refusals().last_unknown_command = name;
  auto& [counted_as, count] = counter_for(unknown_commands_, name);
  if (++count > 1) return;
  log::warning(
      "the client {} sent the unknown command {}, so what it relies on may fail without a sign; "
      "INFO commandstats counts {}",
      quote(client.name()), quote(name),
      counted_as == name ? "further uses" : "all further names as (others), and none is logged");
}

void Statistics::reset() {
  totals_ = {};
  accounts_.reset();
  std::ranges::fill(commands_, OfCommand());
  errors_.clear();
  unknown_commands_.clear();
}

}  // namespace larder::commands
