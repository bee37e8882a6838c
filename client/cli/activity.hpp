// What the cache and its clients did, worked out from INFO.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/info.hpp"
#include "client/cli/json.hpp"
#include "client/cli/refusals.hpp"

namespace larder::cli {

struct ClientCounts {
  std::string name;
  uint64_t connections = 0;
  uint64_t hits = 0;
  uint64_t misses = 0;
  uint64_t writes = 0;
};

std::vector<ClientCounts> clients_in(const JsonValue& info);
void sort_by_misses(std::vector<ClientCounts>& clients);
JsonValue client_json(const ClientCounts& client);

// Empty if nothing was read.
std::optional<double> hit_ratio(uint64_t hits, uint64_t misses);
std::string percent(std::optional<double> ratio);

// One interval. A figure is empty if it is unknown.
struct Sample {
  std::optional<double> hit_ratio;
  // These six are for each second.
  std::optional<double> reads;
  std::optional<double> writes;
  std::optional<double> evictions;
  std::optional<double> expirations;
  std::optional<double> errors;
  std::optional<double> unknown_commands;
  // These are as the interval ended.
  std::optional<double> memory;
  std::optional<double> keys;
  std::optional<double> backlog;
  std::optional<double> clients;
};

struct LimitActivity {
  MemoryLimit limit;  // as the interval ended
  // For each second. Empty if they are unknown.
  std::optional<double> evictions;
  std::optional<double> refused_writes;
};

struct Activity {
  Sample sample;
  double seconds = 0;
  std::vector<ClientCounts> by_name;  // within the interval; most misses first
  Refusals refusals;
  std::vector<LimitActivity> limits;
};

// Between two INFOs. There are no rates if `before` is null, or if the counters started again.
Activity activity_between(const JsonValue& before, const JsonValue& after, double seconds);

}  // namespace larder::cli
