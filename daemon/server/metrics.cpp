// The metrics that both larder-cli metrics and metrics-port give. docs/metrics.md lists them.
#include <algorithm>
#include <ctime>
#include <numeric>

#include "daemon/metrics/page.hpp"
#include "daemon/server/figures.hpp"
#include "daemon/server/server.hpp"

namespace larder::server {
namespace {

// Clients choose their names, and each name costs Prometheus six series.
constexpr size_t kMaxMeasuredNames = 100;

double in_seconds(int64_t microseconds) { return static_cast<double>(microseconds) / 1e6; }

// Gives a function that adds a metric with one sample for each of `rows`. The sample's one label is
// called `label`, and holds what `label_of` says of the row.
template <class Rows, class LabelOf>
auto for_each_row(metrics::Page& page, Rows& rows, std::string_view label, LabelOf label_of) {
  return
      [&page, &rows, label, label_of](std::string_view name, std::string_view help, auto value_of) {
        page.begin(name, help);
        for (auto& row : rows) {
          page.add({{label, label_of(row)}}, static_cast<double>(std::invoke(value_of, row)));
        }
      };
}

std::string label_of_upstream(const upstream::NearCache& cache) {
  const int database = cache.settings().database;
  return database == config::Upstream::kAll ? "all" : std::to_string(database);
}

}  // namespace

std::string Server::render_metrics() {
  metrics::Page page;
  measure_daemon(page);
  measure_databases(page);
  measure_limits(page);
  measure_traffic(page);
  measure_client_names(page);
  measure_persistence(page);
  measure_upstream_links(page);
  measure_upstream_traffic(page);
  return page.take();
}

void Server::measure_daemon(metrics::Page& page) {
  const store::Keyspace& keyspace = engine().keyspace();
  page.begin("build_info", "Always 1; the label is the daemon's version.");
  page.add({{"version", LARDER_VERSION}}, 1);
  page.add("start_time_seconds", "When the daemon started, in Unix time.",
           commands_->started_ms() / 1000);
  page.add("last_reload_successful", "0 if the last reload was refused, and otherwise 1.",
           !reload_failed_);
  page.add("cpu_seconds_total", "Processor time that the daemon has used.",
           static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  page.add("resident_memory_bytes", "The daemon's resident size, with the segment's pages.",
           resident_bytes());
  page.add("segment_size_bytes", "The shared memory in use.", keyspace.segment_size());
  page.add("memory_used_bytes", "What keys, values and tables take.", keyspace.used_memory());
  page.add("memory_max_bytes", "The setting maxmemory.", keyspace.maxmemory());
  page.add("expired_keys_total", "Keys removed at the end of their TTL.",
           keyspace.statistics().expired);
  page.add("expiry_backlog_keys", "An estimate of the expired keys that still take memory.",
           expiry_backlog(engine().keyspace()));
}

// Empty databases are listed too. A counter that first appeared at 1 would hide its first rise.
void Server::measure_databases(metrics::Page& page) {
  const store::Keyspace& keyspace = engine().keyspace();
  std::array<int, shm::kDatabases> numbers{};
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto add = for_each_row(page, numbers, "database", [](int n) { return std::to_string(n); });
  add("database_keys", "Keys in the database.", [&](int n) { return keyspace.dict(n).size(); });
  add("database_expiring_keys", "Keys that have a TTL.",
      [&](int n) { return keyspace.dict(n).expires().size(); });
  add("database_used_bytes", "What the database's keys, values and tables take.",
      [&](int n) { return keyspace.used_memory(n); });
  add("database_evicted_keys_total", "Keys evicted from the database.",
      [&](int n) { return keyspace.statistics().evicted_in[n]; });
  add("database_refused_writes_total", "Writes to the database that were refused for memory.",
      [&](int n) { return keyspace.statistics().refused_in[n]; });
}

void Server::measure_limits(metrics::Page& page) {
  const std::vector<LimitUsage> limits = usage_of_limits(engine().keyspace(), settings_);
  const auto label_of = [](const LimitUsage& limit) {
    return limit.database ? std::to_string(*limit.database) : "shared";
  };
  page.begin("limit_info", "Always 1; the label is the eviction policy at this limit.");
  for (const LimitUsage& limit : limits) {
    page.add({{"database", label_of(limit)}, {"policy", config::name_of(limit.policy)}}, 1);
  }
  const auto add = for_each_row(page, limits, "database", label_of);
  add("limit_max_bytes", "A database's own maxmemory, or what is left for the others to share.",
      &LimitUsage::maxmemory);
  add("limit_used_bytes", "The memory that counts toward that limit.", &LimitUsage::used_memory);
}

void Server::measure_traffic(metrics::Page& page) {
  const ipc::Front::Statistics linked = linked_->statistics();
  const resp::Front::Statistics& redis = redis_->statistics();
  const commands::Statistics::Totals& served = commands_->statistics().totals();
  const auto add_pair = [&](std::string_view label, std::string_view first, uint64_t first_value,
                            std::string_view second, uint64_t second_value) {
    page.add({{label, first}}, static_cast<double>(first_value));
    page.add({{label, second}}, static_cast<double>(second_value));
  };
  page.begin("hits_total", "Reads that found their key, in shared memory or through the daemon.");
  add_pair("via", "memory", linked.local_reads.hits, "daemon", served.hits);
  page.begin("misses_total", "Reads that did not find their key.");
  add_pair("via", "memory", linked.local_reads.misses, "daemon", served.misses);
  page.add("requests_total", "Requests that the daemon ran.", served.processed);
  page.add("writes_total", "Those of the requests that write.", served.writes);
  page.add("errors_total", "Requests that were answered with an error.", served.errors);
  page.add("unknown_commands_total", "Requests for a command that Larder does not have.",
           served.unknown_commands);

  page.begin("connections", "Connections of linked clients and of Redis clients.");
  add_pair("kind", "linked", linked_->clients(), "redis", redis_->clients());
  page.add("connections_max", "The setting maxclients.", settings_.maxclients);
  page.add("connections_accepted_total", "Connections that were accepted.",
           linked.accepted + redis.accepted);
  page.add("connections_rejected_total", "Connections that were turned away.",
           linked.rejected + redis.rejected);
  page.add("connections_dropped_total", "Connections that the daemon closed for a fault.",
           linked.dropped + redis.dropped);
}

// measure_traffic() has collected the reads that clients made by themselves.
void Server::measure_client_names(metrics::Page& page) {
  using Row = const commands::Accounts::Table::value_type*;
  const auto rank = [](Row row) {
    const commands::Accounts::Usage& usage = row->second.usage;
    return std::pair(row->second.connections != 0,
                     usage.hits + usage.misses + usage.writes + usage.errors);
  };
  std::vector<Row> rows;
  for (const auto& row : commands_->statistics().accounts().by_name()) {
    if (const auto [connected, calls] = rank(&row); connected || calls != 0) rows.push_back(&row);
  }
  // The rest are not added up under one label: that sum would fall whenever a name left it, and
  // Prometheus would take the fall for a restart.
  const size_t omitted = rows.size() - std::min(rows.size(), kMaxMeasuredNames);
  std::ranges::stable_sort(rows, std::greater(), rank);
  rows.resize(rows.size() - omitted);

  const auto add =
      for_each_row(page, rows, "name", [](Row row) { return std::string_view(row->first); });
  add("client_connections", "Connections that go by the name.",
      [](Row row) { return row->second.connections; });
  add("client_hits_total", "The name's reads that found their key.",
      [](Row row) { return row->second.usage.hits; });
  add("client_misses_total", "The name's reads that did not.",
      [](Row row) { return row->second.usage.misses; });
  add("client_writes_total", "The name's writes.",
      [](Row row) { return row->second.usage.writes; });
  add("client_errors_total", "The name's requests that were answered with an error.",
      [](Row row) { return row->second.usage.errors; });
  add("client_unknown_commands_total", "The name's requests for a command that Larder lacks.",
      [](Row row) { return row->second.usage.unknown_commands; });
  page.add("client_names_omitted", "Client names that are left out, to bound the series.", omitted);
}

void Server::measure_persistence(metrics::Page& page) {
  if (settings_.persistence == config::Persistence::kNone) return;
  const persist::Snapshotter::Statistics& saves = persistence_->saves();
  page.add("snapshots_total", "Snapshots that were written.", saves.saves);
  page.add("snapshot_failing", "1 if the last attempt at a snapshot failed.", !saves.error.empty());
  page.add("snapshot_time_seconds", "When the last snapshot was written, in Unix time; 0 if never.",
           saves.last_save_ms / 1000);
  page.add("changes_since_snapshot", "Changes that the last snapshot does not hold.",
           engine().keyspace().statistics().changes - saves.changes_at_save);
  if (settings_.persistence != config::Persistence::kJournal) return;
  const persist::Journal& journal = persistence_->journal();
  page.add("journal_failing", "1 while the journal cannot be written.", !journal.error().empty());
  page.add("journal_size_bytes", "The size of the journal.", journal.bytes());
  page.add("journal_congestions_total", "Times that writers were slowed for the disk to catch up.",
           journal.congestions());
}

void Server::measure_upstream_links(metrics::Page& page) {
  using Cache = upstream::NearCache;
  page.begin("upstream_info", "Always 1; the labels are the upstream's address and mode.");
  for (const Cache& cache : near_caches_) {
    page.add({{"database", label_of_upstream(cache)},
              {"url", cache.settings().shown_url()},
              {"mode", cache.settings().transparent ? "transparent" : "copies"}},
             1);
  }
  const auto add = for_each_row(page, near_caches_, "database", label_of_upstream);
  add("upstream_up", "1 if the upstream is linked, and has answered within max-stale.",
      [](Cache& cache) { return cache.link().up() && cache.is_confirmed(); });
  add("upstream_serving_stale", "1 while only stale-if-error lets copies be read.",
      [](Cache& cache) {
        return !cache.is_confirmed() &&
               std::ranges::any_of(cache.databases(), [&](const upstream::Copies& copies) {
                 return cache.is_fresh(copies.database());
               });
      });
  add("upstream_nodes", "The upstream's masters.",
      [](Cache& cache) { return cache.link().nodes(); });
  add("upstream_nodes_down", "Those of the masters that are lost or given up.",
      [](Cache& cache) { return cache.link().nodes_down(); });
  add("upstream_lag_seconds", "How long the last probe of the upstream took.",
      [](Cache& cache) { return in_seconds(cache.link().lag_us()); });
  add("upstream_connects_total", "Times that the link has come up.",
      [](Cache& cache) { return cache.link().connects(); });
  add("upstream_invalidations_total", "Keys that the upstream said had changed.",
      &Cache::invalidations);
  page.begin("upstream_unconfirmed_seconds", "How stale a copy could be now.");
  for (const Cache& cache : near_caches_) {
    if (const std::optional<int64_t> time_us = cache.unconfirmed_us()) {
      page.add({{"database", label_of_upstream(cache)}}, in_seconds(*time_us));
    }
  }
}

void Server::measure_upstream_traffic(metrics::Page& page) {
  using Counts = upstream::Copies::Statistics;
  const auto add = [&](std::string_view name, std::string_view help, uint64_t Counts::*count) {
    page.begin(name, help);
    for (upstream::NearCache& cache : near_caches_) {
      for (const upstream::Copies& copies : cache.databases()) {
        page.add({{"database", std::to_string(copies.database())}},
                 static_cast<double>(copies.statistics.*count));
      }
    }
  };
  add("upstream_fetches_total", "Misses that went to the upstream.", &Counts::fetches);
  add("upstream_shared_fetches_total", "Misses that waited for another client's fetch.",
      &Counts::shared_fetches);
  add("upstream_absent_hits_total", "Misses of keys that the upstream was known to lack.",
      &Counts::absent_hits);
  add("upstream_forwarded_total", "Writes and other commands that were sent to the upstream.",
      &Counts::forwarded);
  add("upstream_drops_total", "Times that all of the database's copies were dropped.",
      &Counts::drops);
}

}  // namespace larder::server
