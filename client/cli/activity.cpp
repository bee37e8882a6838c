#include "client/cli/activity.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace larder::cli {
namespace {

std::vector<ClientCounts> client_activity(const JsonValue& before, const JsonValue& after) {
  std::map<std::string, ClientCounts> earlier;
  for (const ClientCounts& client : clients_in(before)) earlier[client.name] = client;
  std::vector<ClientCounts> active;
  for (ClientCounts client : clients_in(after)) {
    const ClientCounts& was = earlier[client.name];
    // Otherwise the name was forgotten meanwhile, and counts from zero.
    if (client.hits >= was.hits && client.misses >= was.misses && client.writes >= was.writes) {
      client.hits -= was.hits;
      client.misses -= was.misses;
      client.writes -= was.writes;
    }
    if (client.hits + client.misses + client.writes != 0) active.push_back(std::move(client));
  }
  sort_by_misses(active);
  return active;
}

// A table that came or went has moved counts into the shared limit or out of it, so that
// interval has no rates.
void add_limit_rates(const JsonValue& before, Activity& activity) {
  const std::vector<MemoryLimit> earlier = limits_in(before);
  if (!std::ranges::equal(earlier, activity.limits, {}, &MemoryLimit::database,
                          [](const LimitActivity& each) { return each.limit.database; })) {
    return;
  }
  for (size_t i = 0; i < earlier.size(); ++i) {
    LimitActivity& now = activity.limits[i];
    const auto rate = [&](uint64_t MemoryLimit::*count) {
      return static_cast<double>(now.limit.*count - earlier[i].*count) / activity.seconds;
    };
    now.evictions = rate(&MemoryLimit::evicted_keys);
    now.refused_writes = rate(&MemoryLimit::refused_writes);
  }
}

}  // namespace

std::vector<ClientCounts> clients_in(const JsonValue& info) {
  std::vector<ClientCounts> clients;
  for (const auto& [field, list] : info.items()) {
    if (!field.starts_with(kClientField) || !list.is_object()) continue;
    clients.push_back({text_in(list, "name"), count_in(list, "connections"), count_in(list, "hits"),
                       count_in(list, "misses"), count_in(list, "writes")});
  }
  return clients;
}

void sort_by_misses(std::vector<ClientCounts>& clients) {
  std::ranges::stable_sort(clients, std::greater(), [](const ClientCounts& client) {
    return std::pair(client.misses, client.hits + client.writes);
  });
}

JsonValue client_json(const ClientCounts& client) {
  JsonValue object;
  put_bytes(object, "name", client.name);
  object["connections"] = client.connections;
  object["hits"] = client.hits;
  object["misses"] = client.misses;
  object["hit_ratio"] = or_null(hit_ratio(client.hits, client.misses));
  object["writes"] = client.writes;
  return object;
}

std::optional<double> hit_ratio(uint64_t hits, uint64_t misses) {
  if (hits + misses == 0) return std::nullopt;
  return static_cast<double>(hits) / static_cast<double>(hits + misses);
}

std::string percent(std::optional<double> ratio) {
  return ratio ? fmt::format("{:.1f}%", *ratio * 100) : "-";
}

Activity activity_between(const JsonValue& before, const JsonValue& after, double seconds) {
  Activity activity{{}, seconds, {}, {}, {}};
  Sample& sample = activity.sample;
  uint64_t keys = 0;
  for (const auto& [field, list] : after.items()) {
    if (field.starts_with("db")) keys += count_in(list, "keys");
  }
  sample.keys = keys;
  sample.memory = count_in(after, "used_memory");
  sample.backlog = count_in(after, "expiry_backlog_keys");
  sample.clients = count_in(after, "connected_clients");
  for (const MemoryLimit& limit : limits_in(after)) activity.limits.push_back({limit, {}, {}});
  if (text_in(before, "run_id") != text_in(after, "run_id") ||
      count_in(before, "statistics_resets") != count_in(after, "statistics_resets")) {
    activity.refusals = refusals_between(after, after);  // the totals alone
    return activity;
  }
  const auto gain = [&](const char* field) {
    return count_in(after, field) - std::min(count_in(after, field), count_in(before, field));
  };
  const auto rate = [&](const char* field) { return static_cast<double>(gain(field)) / seconds; };
  sample.hit_ratio = hit_ratio(gain("keyspace_hits"), gain("keyspace_misses"));
  sample.reads = rate("keyspace_hits") + rate("keyspace_misses");
  sample.writes = rate("total_write_commands");
  sample.evictions = rate("evicted_keys");
  sample.expirations = rate("expired_keys");
  if (after.contains("total_error_replies")) {
    sample.errors = rate("total_error_replies");
    sample.unknown_commands = rate("total_unknown_commands");
  }
  activity.refusals = refusals_between(before, after);
  add_limit_rates(before, activity);
  activity.by_name = client_activity(before, after);
  return activity;
}

}  // namespace larder::cli
