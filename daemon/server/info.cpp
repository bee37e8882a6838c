// INFO, under Redis's field names wherever Redis has one.
#include <fmt/core.h>

#include "base/text.hpp"
#include "daemon/server/server.hpp"

namespace larder::server {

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

std::string Server::info(std::string_view section) {
  struct Section {
    std::string_view title;
    void (Server::*describe)(InfoText&);
  };
  static constexpr std::array kSections = {
      Section{"Server", &Server::describe_server},
      Section{"Clients", &Server::describe_clients},
      Section{"Memory", &Server::describe_memory},
      Section{"Persistence", &Server::describe_persistence},
      Section{"Stats", &Server::describe_stats},
      Section{"Keyspace", &Server::describe_keyspace},
  };
  const std::string wanted = to_lower(section);
  const bool all =
      wanted.empty() || wanted == "all" || wanted == "default" || wanted == "everything";
  InfoText text;
  for (const auto& [title, describe] : kSections) {
    if (!all && to_lower(title) != wanted) continue;
    text.begin_section(title);
    (this->*describe)(text);
  }
  return text.take();
}

void Server::describe_server(InfoText& text) {
  const int64_t uptime = (clock_.monotonic_us() - started_us_) / 1'000'000;
  text.add("larder_version", LARDER_VERSION);
  text.add("process_id", getpid());
  text.add("run_id", fmt::format("{:040x}", run_id_));
  text.add("uptime_in_seconds", uptime);
  text.add("uptime_in_days", uptime / 86'400);
  text.add("hz", settings_.hz);
  text.add("configured_hz", settings_.hz);
  constexpr std::array kOrigins = {"warm", "disk", "empty"};
  text.add("last_start", kOrigins.at(static_cast<size_t>(cache_.origin)));
}

void Server::describe_clients(InfoText& text) {
  text.add("connected_clients", linked_->clients());
  text.add("maxclients", settings_.maxclients);
}

void Server::describe_memory(InfoText& text) {
  const store::Keyspace& keyspace = engine().keyspace();
  text.add_size("used_memory", keyspace.used_memory());
  text.add_size("used_memory_peak",
                std::max(keyspace.used_memory(), keyspace.statistics().peak_memory));
  text.add_size("segment_size", keyspace.segment_size());
  text.add_size("maxmemory", keyspace.maxmemory());
  text.add("maxmemory_policy", config::name_of(settings_.maxmemory_policy));
  text.add("moved_chunks", keyspace.statistics().moved_chunks);
}

void Server::describe_persistence(InfoText& text) {
  const persist::Persistence::Status& status = persistence_->status();
  const bool journal = settings_.persistence == config::Persistence::kJournal;
  text.add("loading", 0);  // the daemon answers only once it has loaded
  text.add("rdb_changes_since_last_save",
           engine().keyspace().statistics().changes - status.changes_at_save);
  text.add("rdb_bgsave_in_progress", int{status.saving});
  text.add("rdb_last_save_time", status.last_save_ms / 1000);
  text.add("rdb_last_bgsave_status", status.save_error.empty() ? "ok" : "err");
  text.add("rdb_last_bgsave_time_sec",
           status.last_save_duration_ms < 0 ? -1 : status.last_save_duration_ms / 1000);
  text.add("rdb_saves", status.saves);
  text.add("rdb_last_load_keys_expired", cache_.expired_on_load);
  text.add("aof_enabled", int{journal});
  text.add("aof_rewrite_in_progress", int{journal && status.saving});
  text.add("aof_last_write_status", status.journal_error.empty() ? "ok" : "err");
  text.add("aof_current_size", status.journal_bytes);
  text.add("last_save_error", status.save_error);
  text.add("last_journal_error", status.journal_error);
}

void Server::describe_stats(InfoText& text) {
  const ipc::Front::Statistics linked = linked_->statistics();
  const commands::Commands::Statistics& served = commands_->statistics();
  const expiry::Cycle::Statistics& cycle = engine().cycle().statistics();
  text.add("total_connections_received", linked.accepted);
  text.add("rejected_connections", linked.rejected);
  text.add("dropped_connections", linked.dropped);
  text.add("total_commands_processed", served.processed);
  text.add("keyspace_hits", linked.hits + served.hits);
  text.add("keyspace_misses", linked.misses + served.misses);
  text.add("local_hits", linked.hits);
  text.add("local_misses", linked.misses);
  text.add("expired_keys", engine().keyspace().statistics().expired);
  text.add("expired_stale_perc", fmt::format("{:.2f}", cycle.stale_percent));
  text.add("expired_time_cap_reached_count", cycle.out_of_time);
  text.add("expire_cycle_cpu_milliseconds", cycle.busy_us / 1000);
  text.add("evicted_keys", engine().keyspace().statistics().evicted);
}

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
