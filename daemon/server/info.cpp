// INFO, under Redis's field names wherever Redis has one.
#include <fmt/format.h>
#include <sys/resource.h>

#include "base/text.hpp"
#include "daemon/server/figures.hpp"
#include "daemon/server/server.hpp"

namespace larder::server {

namespace {

// For a value in a "name=value,..." list, which INFO's parsers split without regard to quotes.
std::string escape_listed(std::string_view bytes, std::string_view special = ",=\\") {
  std::string text;
  for (const char byte : bytes) {
    if (byte >= ' ' && byte <= '~' && special.find(byte) == std::string_view::npos) {
      text += byte;
    } else {
      text += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    }
  }
  return text;
}

// For a client's word within a field's name, which ends at the first colon.
std::string escape_in_name(std::string_view bytes) { return escape_listed(bytes, ",=\\: "); }

}  // namespace

class InfoText {
 public:
  void begin_section(std::string_view title) {
    text_ += fmt::format("{}# {}\r\n", text_.empty() ? "" : "\r\n", title);
  }
  template <class T>
  void add(std::string_view name, const T& value) {
    text_ += fmt::format("{}:{}\r\n", name, value);
  }
  void add_size(std::string_view name, uint64_t bytes) {
    add(name, bytes);
    add(fmt::format("{}_human", name), human_size(bytes));
  }
  std::string take() { return std::move(text_); }

 private:
  std::string text_;
};

std::string Server::info(std::string_view sections) {
  struct Section {
    std::string_view title;
    void (Server::*describe)(InfoText&);
    bool by_default = true;
  };
  static constexpr std::array kSections = {
      Section{"Server", &Server::describe_server},
      Section{"Settings", &Server::describe_settings_change},
      Section{"Clients", &Server::describe_clients},
      Section{"Memory", &Server::describe_memory},
      Section{"Persistence", &Server::describe_persistence},
      Section{"Stats", &Server::describe_stats},
      Section{"Replication", &Server::describe_replication},
      Section{"Upstream", &Server::describe_upstreams},
      Section{"CPU", &Server::describe_cpu},
      Section{"Commandstats", &Server::describe_commands, false},
      Section{"Errorstats", &Server::describe_errors},
      Section{"Clientstats", &Server::describe_client_names, false},
      Section{"Cluster", &Server::describe_cluster},
      Section{"Keyspace", &Server::describe_keyspace},
  };
  const std::string names = to_lower(sections);
  const std::vector<std::string_view> wanted = split_words(names);
  // As a section of INFO, the metrics reach every client that can ask for INFO, and on any socket.
  if (wanted.size() == 1 && wanted[0] == "metrics") return render_metrics();
  const auto wants = [&](std::string_view name) { return std::ranges::count(wanted, name) != 0; };
  const bool all = wants("all") || wants("everything");
  const bool usual = wanted.empty() || wants("default");
  InfoText text;
  for (const auto& [title, describe, by_default] : kSections) {
    if (!all && !(usual && by_default) && !wants(to_lower(title))) continue;
    text.begin_section(title);
    (this->*describe)(text);
  }
  return text.take();
}

void Server::reset_statistics() {
  ++statistics_resets_;
  engine().keyspace().reset_statistics();
  engine().cycle().reset_statistics();
  linked_->reset_statistics();
  commands_->statistics().reset();
  redis_->reset_statistics();
  for (upstream::NearCache& cache : near_caches_) cache.reset_statistics();
}

void Server::describe_server(InfoText& text) {
  const int64_t uptime = (clock_.monotonic_us() - started_us_) / 1'000'000;
  text.add("redis_version", commands::kRedisVersion);
  text.add("larder_version", LARDER_VERSION);
  text.add("redis_mode", "standalone");
  text.add("os", "Linux");
  text.add("arch_bits", 8 * sizeof(void*));
  text.add("process_id", getpid());
  text.add("run_id", fmt::format("{:040x}", run_id_));
  text.add("tcp_port", settings_.port);
  text.add("uptime_in_seconds", uptime);
  text.add("uptime_in_days", uptime / 86'400);
  text.add("hz", settings_.hz);
  text.add("configured_hz", settings_.hz);
  text.add("lru_clock", engine().keyspace().now() / 1000 % (1 << 24));
  text.add("segment_id", fmt::format("{:#x}", segment().header().id));
  constexpr std::array kOrigins = {"warm", "disk", "empty"};
  text.add("last_start", kOrigins.at(static_cast<size_t>(cache_->origin)));
}

void Server::describe_clients(InfoText& text) {
  text.add("connected_clients", client_count_.connected);
  text.add("linked_clients", linked_->clients());
  text.add("blocked_clients", 0);  // no command blocks
  text.add("tracking_clients", redis_->tracking().clients());
  text.add("maxclients", settings_.maxclients);
}

void Server::describe_client_names(InfoText& text) {
  linked_->statistics();  // collects the reads that clients made by themselves
  size_t index = 0;
  for (const auto& [name, account] : commands_->statistics().accounts().by_name()) {
    const auto& [hits, misses, writes, errors, unknown] = account.usage;
    if (account.connections + hits + misses + writes + errors == 0) continue;
    text.add(fmt::format("client_{}", index++),
             fmt::format("name={},connections={},hits={},misses={},writes={},errors={},"
                         "unknown_commands={},last_error={},last_unknown_command={}",
                         escape_listed(name), account.connections, hits, misses, writes, errors,
                         unknown, escape_listed(account.refusals.last_error),
                         escape_listed(account.refusals.last_unknown_command)));
  }
}

void Server::describe_commands(InfoText& text) {
  const auto add = [&](std::string_view name, const commands::Statistics::OfCommand& counts,
                       std::string_view more) {
    const auto& [calls, microseconds, rejected, failed] = counts;
    if (calls + rejected == 0) return;
    const double mean =
        static_cast<double>(microseconds) / static_cast<double>(std::max<uint64_t>(calls, 1));
    text.add(
        "cmdstat_" + escape_in_name(name),
        fmt::format("calls={},usec={},usec_per_call={:.2f},rejected_calls={},failed_calls={}{}",
                    calls, microseconds, mean, rejected, failed, more));
  };
  commands::Statistics& statistics = commands_->statistics();
  for (const commands::Command& command : commands_->table().rows()) {
    add(command.name, statistics.of_command(command.number), "");
  }
  for (const auto& [name, count] : statistics.unknown_commands()) {
    add(name, {.rejected = count}, ",unknown=1");
  }
}

void Server::describe_errors(InfoText& text) {
  for (const auto& [code, count] : commands_->statistics().errors()) {
    text.add("errorstat_" + escape_in_name(code), fmt::format("count={}", count));
  }
}

void Server::describe_settings_change(InfoText& text) {
  text.add("last_settings_change_time", last_change_.time_ms / 1000);
  text.add("last_settings_change_by", last_change_.cause);
  size_t index = 0;
  for (const auto& [name, from, to] : last_change_.settings) {
    text.add(fmt::format("changed_setting_{}", index++),
             fmt::format("name={},old={},new={}", name, escape_listed(from), escape_listed(to)));
  }
}

void Server::describe_memory(InfoText& text) {
  const store::Keyspace& keyspace = engine().keyspace();
  text.add_size("used_memory", keyspace.used_memory());
  text.add_size("used_memory_peak",
                std::max(keyspace.used_memory(), keyspace.statistics().peak_memory));
  const uint64_t resident = resident_bytes();
  text.add_size("used_memory_rss", resident);
  text.add_size("segment_size", keyspace.segment_size());
  text.add_size("maxmemory", keyspace.maxmemory());
  text.add("maxmemory_policy", config::name_of(settings_.maxmemory_policy));
  text.add("mem_fragmentation_ratio",
           fmt::format("{:.2f}",
                       static_cast<double>(keyspace.segment_size()) /
                           static_cast<double>(std::max<uint64_t>(keyspace.used_memory(), 1))));
  text.add("mem_clients_normal", redis_->memory());
  text.add("mem_not_counted_for_evict", redis_->memory());
  text.add("number_of_cached_scripts", commands_->script_statistics().scripts);
  text.add_size("used_memory_lua", commands_->script_statistics().memory);
  text.add("moved_chunks", keyspace.statistics().moved_chunks);
  if (!settings_.databases.empty()) describe_limits(text);
}

// These are not in the section Keyspace, because Redis's tools expect exactly its three values.
void Server::describe_limits(InfoText& text) {
  for (const LimitUsage& limit : usage_of_limits(engine().keyspace(), settings_)) {
    if (limit.database) {
      text.add(fmt::format("limit_db{}", *limit.database),
               fmt::format("maxmemory={},maxmemory_policy={},used_memory={},keys={},"
                           "evicted_keys={},refused_writes={}",
                           limit.maxmemory, config::name_of(limit.policy), limit.used_memory,
                           limit.keys, limit.evicted_keys, limit.refused_writes));
    } else {
      text.add_size("shared_maxmemory", limit.maxmemory);
      text.add_size("shared_used_memory", limit.used_memory);
      text.add("shared_keys", limit.keys);
      text.add("shared_evicted_keys", limit.evicted_keys);
      text.add("shared_refused_writes", limit.refused_writes);
    }
  }
}

void Server::describe_persistence(InfoText& text) {
  const persist::Snapshotter::Statistics& saves = persistence_->saves();
  const std::string& journal_error = persistence_->journal().error();
  const bool journal = settings_.persistence == config::Persistence::kJournal;
  text.add("loading", 0);  // the daemon answers only once it has loaded
  text.add("rdb_changes_since_last_save",
           engine().keyspace().statistics().changes - saves.changes_at_save);
  text.add("rdb_bgsave_in_progress", int{persistence_->saving()});
  text.add("rdb_last_save_time", saves.last_save_ms / 1000);
  text.add("rdb_last_bgsave_status", saves.error.empty() ? "ok" : "err");
  text.add("rdb_last_bgsave_time_sec",
           saves.last_duration_ms < 0 ? -1 : saves.last_duration_ms / 1000);
  text.add("rdb_saves", saves.saves);
  text.add("rdb_last_load_keys_expired", cache_->expired_at_start);
  text.add("rdb_last_load_keys_evicted", cache_->evicted_at_start);
  text.add("aof_enabled", int{journal});
  text.add("aof_rewrite_in_progress", int{journal && persistence_->saving()});
  text.add("aof_last_write_status", journal_error.empty() ? "ok" : "err");
  text.add("aof_current_size", persistence_->journal().bytes());
  text.add("aof_congestions", persistence_->journal().congestions());
  text.add("last_save_error", saves.error);
  text.add("last_journal_error", journal_error);
}

void Server::describe_stats(InfoText& text) {
  const ipc::Front::Statistics linked = linked_->statistics();
  const commands::Statistics::Totals& served = commands_->statistics().totals();
  const expiry::Cycle::Statistics& cycle = engine().cycle().statistics();
  const resp::Front::Statistics& redis = redis_->statistics();
  text.add("total_connections_received", linked.accepted + redis.accepted);
  text.add("rejected_connections", linked.rejected + redis.rejected);
  text.add("dropped_connections", linked.dropped + redis.dropped);
  text.add("total_commands_processed", served.processed);
  text.add("total_write_commands", served.writes);
  text.add("total_error_replies", served.errors);
  text.add("total_unknown_commands", served.unknown_commands);
  text.add("instantaneous_ops_per_sec", command_rate_.per_second());
  text.add("total_net_input_bytes", redis.bytes_in);
  text.add("total_net_output_bytes", redis.bytes_out);
  text.add("keyspace_hits", linked.local_reads.hits + served.hits);
  text.add("keyspace_misses", linked.local_reads.misses + served.misses);
  text.add("local_hits", linked.local_reads.hits);
  text.add("local_misses", linked.local_reads.misses);
  text.add("expired_keys", engine().keyspace().statistics().expired);
  text.add("expiry_backlog_keys", expiry_backlog(engine().keyspace()));
  text.add("expired_stale_perc", fmt::format("{:.2f}", cycle.stale_percent));
  text.add("expired_time_cap_reached_count", cycle.out_of_time);
  text.add("expire_cycle_cpu_milliseconds", cycle.busy_us / 1000);
  text.add("evicted_keys", engine().keyspace().statistics().evicted);
  text.add("nonatomic_deletes", engine().keyspace().statistics().unrecorded_batches);
  text.add("evicted_scripts", commands_->script_statistics().evicted);
  text.add("leased_keys", commands_->leases().size());
  text.add("statistics_resets", statistics_resets_);
  text.add("pubsub_channels", commands_->channels().audiences(pubsub::kChannel).size());
  text.add("pubsub_patterns", commands_->channels().audiences(pubsub::kPattern).size());
  text.add("tracking_total_keys", redis_->tracking().keys());
  text.add("tracking_total_prefixes", redis_->tracking().prefixes());
}

void Server::describe_replication(InfoText& text) {
  text.add("role", "master");
  text.add("connected_slaves", 0);
}

void Server::describe_upstreams(InfoText& text) {
  for (upstream::NearCache& cache : near_caches_) {
    const upstream::Link& link = cache.link();
    const std::optional<int64_t> unconfirmed_us = cache.unconfirmed_us();
    const char* state = !link.up() ? "down" : cache.is_confirmed() ? "up" : "silent";
    for (const upstream::Copies& copies : cache.databases()) {
      const upstream::Copies::Statistics& counts = copies.statistics;
      const bool is_stale = !cache.is_confirmed() && cache.is_fresh(copies.database());
      text.add(
          fmt::format("upstream_db{}", copies.database()),
          fmt::format("url={},link={},cluster={},nodes={},connects={},fetches={},"
                      "shared_fetches={},absent_hits={},forwarded={},invalidations={},"
                      "drops={},lag_us={},unconfirmed_ms={},mode={},stale={},nodes_down={},"
                      "touched={},last_error={}",
                      escape_listed(cache.settings().shown_url()), state, int{link.is_cluster()},
                      link.nodes(), link.connects(), counts.fetches, counts.shared_fetches,
                      counts.absent_hits, counts.forwarded, cache.invalidations(), counts.drops,
                      link.lag_us(), unconfirmed_us ? *unconfirmed_us / 1000 : -1,
                      cache.settings().transparent ? "transparent" : "copies", int{is_stale},
                      link.nodes_down(), cache.touched(), escape_listed(link.last_failure())));
    }
  }
}

void Server::describe_cpu(InfoText& text) {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const auto seconds = [](timeval time) {
    return fmt::format("{}.{:06}", time.tv_sec, time.tv_usec);
  };
  text.add("used_cpu_sys", seconds(usage.ru_stime));
  text.add("used_cpu_user", seconds(usage.ru_utime));
}

void Server::describe_cluster(InfoText& text) { text.add("cluster_enabled", 0); }

void Server::describe_keyspace(InfoText& text) {
  const store::Keyspace& keyspace = engine().keyspace();
  for (int database = 0; database < shm::kDatabases; ++database) {
    const store::Dict& dict = keyspace.dict(database);
    if (dict.size() == 0) continue;
    const int64_t mean_ttl = std::max<int64_t>(dict.expires().mean_deadline() - keyspace.now(), 0);
    text.add(
        fmt::format("db{}", database),
        fmt::format("keys={},expires={},avg_ttl={}", dict.size(), dict.expires().size(), mean_ttl));
  }
}

}  // namespace larder::server
