#include "client/cli/refusals.hpp"

#include <algorithm>
#include <map>

#include "client/cli/info.hpp"

namespace larder::cli {
namespace {

using ListsByName = std::map<std::string, const JsonValue*>;

// The INFO fields that begin with `prefix`, by name. A client's field has a number that may change,
// so its name is taken from its value. Other fields have their name after the prefix.
ListsByName lists_in(const JsonValue& info, std::string_view prefix) {
  ListsByName lists;
  for (const auto& [field, list] : info.items()) {
    if (!field.starts_with(prefix) || !list.is_object()) continue;
    const bool is_named = list.contains("name");
    lists[is_named ? text_in(list, "name") : unescape_listed(field.substr(prefix.size()))] = &list;
  }
  return lists;
}

Tally tally_of(const ListsByName& earlier, const std::string& name, const JsonValue& list,
               const char* field) {
  const auto found = earlier.find(name);
  const uint64_t was = found != earlier.end() ? count_in(*found->second, field) : 0;
  const uint64_t total = count_in(list, field);
  // A count that fell was forgotten meanwhile, and began again from zero.
  return {total, total >= was ? total - was : total};
}

void sort_by_count(std::vector<NamedTally>& tallies) {
  std::ranges::stable_sort(tallies, std::greater(), [](const NamedTally& each) {
    return std::pair(each.count.recent, each.count.total);
  });
}

std::vector<NamedTally> errors_between(const JsonValue& before, const JsonValue& after) {
  const ListsByName earlier = lists_in(before, kErrorField);
  std::vector<NamedTally> errors;
  for (const auto& [code, list] : lists_in(after, kErrorField))
    errors.push_back({code, tally_of(earlier, code, *list, "count")});
  sort_by_count(errors);
  return errors;
}

std::vector<NamedTally> unknown_between(const JsonValue& before, const JsonValue& after) {
  const ListsByName earlier = lists_in(before, kCommandField);
  std::vector<NamedTally> unknown;
  for (const auto& [name, list] : lists_in(after, kCommandField)) {
    if (count_in(*list, "unknown") != 0)
      unknown.push_back({name, tally_of(earlier, name, *list, "rejected_calls")});
  }
  sort_by_count(unknown);
  return unknown;
}

std::vector<RefusedClient> clients_between(const JsonValue& before, const JsonValue& after) {
  const ListsByName earlier = lists_in(before, kClientField);
  std::vector<RefusedClient> clients;
  for (const auto& [name, list] : lists_in(after, kClientField)) {
    RefusedClient client{name, tally_of(earlier, name, *list, "errors"),
                         tally_of(earlier, name, *list, "unknown_commands"),
                         text_in(*list, "last_error"), text_in(*list, "last_unknown_command")};
    if (client.errors.total + client.unknown_commands.total != 0)
      clients.push_back(std::move(client));
  }
  std::ranges::stable_sort(clients, std::greater(), [](const RefusedClient& each) {
    return std::pair(each.errors.recent, each.errors.total);
  });
  return clients;
}

JsonValue recent_json(const std::vector<NamedTally>& tallies) {
  JsonValue list = JsonValue::array();
  for (const auto& [name, count] : tallies) {
    if (count.recent == 0) continue;
    JsonValue& object = list.emplace_back();
    put_bytes(object, "name", name);
    object["count"] = count.recent;
  }
  return list;
}

JsonValue recent_json(const std::vector<RefusedClient>& clients) {
  JsonValue list = JsonValue::array();
  for (const RefusedClient& client : clients) {
    if (client.errors.recent + client.unknown_commands.recent == 0) continue;
    JsonValue& object = list.emplace_back();
    put_bytes(object, "name", client.name);
    object["errors"] = client.errors.recent;
    object["unknown_commands"] = client.unknown_commands.recent;
    put_bytes(object, "last_error", client.last_error);
    put_bytes(object, "last_unknown_command", client.last_unknown_command);
  }
  return list;
}

}  // namespace

Refusals refusals_between(const JsonValue& before, const JsonValue& after) {
  return {errors_between(before, after), unknown_between(before, after),
          clients_between(before, after)};
}

JsonValue recent_refusals_json(const Refusals& refusals) {
  return {{"errors_by_code", recent_json(refusals.errors)},
          {"unknown_commands_by_name", recent_json(refusals.unknown_commands)},
          {"errors_by_client", recent_json(refusals.clients)}};
}

}  // namespace larder::cli
