// The daemon as a whole. server.cpp wires it up, loop.cpp runs it, live_settings.cpp changes its
// settings, and info.cpp and metrics.cpp report on it.
#pragma once

#include <list>
#include <memory>
#include <optional>

#include "base/event_loop.hpp"
#include "config/config.hpp"
#include "daemon/commands/commands.hpp"
#include "daemon/ipc/front.hpp"
#include "daemon/metrics/front.hpp"
#include "daemon/metrics/page.hpp"
#include "daemon/persist/persistence.hpp"
#include "daemon/resp/front.hpp"
#include "daemon/server/listening_socket.hpp"
#include "daemon/server/rate.hpp"
#include "daemon/server/segment_files.hpp"
#include "daemon/server/service.hpp"
#include "daemon/server/system.hpp"
#include "daemon/upstream/near_cache.hpp"

namespace larder::server {

class InfoText;

class Server final : public commands::Administration {
 public:
  // `activated_socket` is the one that systemd passed, if any. It outlives the server.
  Server(config::Config config, const Fd& activated_socket)
      : config_(std::move(config)), activated_socket_(activated_socket) {}
  ~Server() override;

  Result<> start();
  // Until SIGTERM or SIGINT, or until there is a snapshot to restore.
  void run();
  Result<> stop();
  // If so, the caller must start another Server with this configuration, which does the restoring.
  bool stops_to_restore() const { return restoring_ && !stopping_; }
  const config::Config& config() const { return config_; }

  std::string info(std::string_view sections) override;
  void reset_statistics() override;
  config::Assignments describe_settings() const override;
  Result<> change_settings(const config::Assignments& changes) override;

 private:
  // A listening socket, and the front that its clients go to.
  struct FrontSocket {
    std::unique_ptr<ListeningSocket> socket;
    std::function<void(Fd)> admit;
  };

  // The last CONFIG SET or reload that changed anything. Secrets are already hidden.
  struct SettingsChange {
    struct Setting {
      std::string name;
      std::string from;
      std::string to;
    };
    int64_t time_ms = 0;
    std::string_view cause = "none";
    std::vector<Setting> settings;
  };

  commands::Engine& engine() const { return *cache_->engine; }
  SegmentFile& segment() const { return static_cast<SegmentFile&>(*cache_->segment); }

  // server.cpp
  Result<> open_cache();
  void show_activity(std::string_view activity);
  void link_upstreams(std::span<const upstream::Certificates> certificates);
  Result<> listen();
  Result<> listen_for_redis_clients();
  Result<> listen_for_scrapers();
  Result<> listen_on_port(const std::string& addresses, int port,
                          const ListeningSocket::PortNames& names,
                          const std::function<void(Fd)>& admit);
  Result<> watch_signals();

  // live_settings.cpp
  Result<> adopt(config::Config config, std::string_view cause);
  void record_change(const config::Settings& before, std::string_view cause);
  void apply_settings();
  void apply_log_level() const;
  void warn_of_lasting_copies() const;
  void reload();

  // loop.cpp
  void tick(int64_t now_us);
  // Sleeps until an event or a deadline. False if there is work after all.
  bool rest(int64_t now_us);
  // While no client is being admitted: runs the links until `done`, for at most `patience_us`.
  void run_links(int64_t patience_us, const std::function<bool(upstream::NearCache&)>& done);

  // info.cpp
  void describe_server(InfoText& text);
  void describe_clients(InfoText& text);
  void describe_client_names(InfoText& text);
  void describe_settings_change(InfoText& text);
  void describe_memory(InfoText& text);
  void describe_limits(InfoText& text);
  void describe_persistence(InfoText& text);
  void describe_stats(InfoText& text);
  void describe_replication(InfoText& text);
  void describe_upstreams(InfoText& text);
  void describe_cpu(InfoText& text);
  void describe_commands(InfoText& text);
  void describe_errors(InfoText& text);
  void describe_cluster(InfoText& text);
  void describe_keyspace(InfoText& text);

  // metrics.cpp
  std::string render_metrics();
  void measure_daemon(metrics::Page& page);
  void measure_databases(metrics::Page& page);
  void measure_limits(metrics::Page& page);
  void measure_traffic(metrics::Page& page);
  void measure_client_names(metrics::Page& page);
  void measure_persistence(metrics::Page& page);
  void measure_upstream_links(metrics::Page& page);
  void measure_upstream_traffic(metrics::Page& page);

  config::Config config_;
  const Fd& activated_socket_;
  const std::optional<ListeningSocket::UnixAddress> activated_address_ =
      ListeningSocket::address_of(activated_socket_);
  config::Settings settings_;  // as in force: maxmemory is a size
  SystemClock clock_;
  int64_t started_us_ = clock_.monotonic_us();
  uint64_t run_id_ = random_word();
  size_t descriptor_limit_ = 0;
  SettingsChange last_change_;
  uint64_t statistics_resets_ = 0;

  std::unique_ptr<EventLoop> loop_;
  std::unique_ptr<ControlFile> control_;
  std::vector<FrontSocket> sockets_;
  std::optional<SegmentFiles> segments_;
  std::optional<persist::Environment> environment_;
  std::optional<persist::Cache> cache_;
  std::optional<persist::Persistence> persistence_;
  std::optional<commands::Commands> commands_;
  std::list<upstream::NearCache> near_caches_;
  commands::ClientCount client_count_;
  std::optional<ipc::Front> linked_;
  std::optional<resp::Front> redis_;
  std::optional<metrics::Front> scrapers_;
  Rate command_rate_;
  Fd signals_;
  std::optional<EventLoop::Watch> signal_watch_;
  Watchdog watchdog_;

  std::string_view status_;  // for systemd; empty while starting or stopping
  bool segment_is_gone_ = false;
  bool restoring_ = false;
  bool stopping_ = false;
  bool reload_due_ = false;
  bool reload_failed_ = false;
  int64_t next_tick_us_ = 0;
};

}  // namespace larder::server
