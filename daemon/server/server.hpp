// The daemon as a whole: server.cpp wires it up, loop.cpp runs it, and info.cpp reports on it.
#pragma once

#include <list>
#include <memory>
#include <optional>

#include "base/event_loop.hpp"
#include "config/config.hpp"
#include "daemon/commands/commands.hpp"
#include "daemon/ipc/front.hpp"
#include "daemon/resp/front.hpp"
#include "daemon/server/listener.hpp"
#include "daemon/server/rate.hpp"
#include "daemon/server/service.hpp"
#include "daemon/server/system.hpp"
#include "daemon/server/takeover.hpp"
#include "daemon/upstream/near_cache.hpp"

namespace larder::server {

class InfoText;

class Server final : public commands::Administration {
 public:
  explicit Server(config::Config config) : config_(std::move(config)) {}

  Result<> start();
  // Until SIGTERM or SIGINT.
  void run();
  Result<> stop();

  std::string info(std::string_view sections) override;
  void reset_statistics() override;
  config::Assignments describe_settings() const override { return config::describe(settings_); }
  Result<> change_settings(const config::Assignments& changes) override;

 private:
  // A listener, and the front that its clients go to.
  struct Door {
    std::unique_ptr<Listener> listener;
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

  commands::Engine& engine() const { return *cache_.engine; }

  // server.cpp
  Result<> open_cache();
  void link_upstreams();
  Result<> listen();
  Result<> listen_for_redis_clients();
  Result<> watch_signals();
  Result<> adopt(config::Config config, std::string_view cause);
  void record_change(const config::Settings& before, std::string_view cause);
  void apply_settings();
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
  void describe_persistence(InfoText& text);
  void describe_stats(InfoText& text);
  void describe_replication(InfoText& text);
  void describe_upstreams(InfoText& text);
  void describe_cpu(InfoText& text);
  void describe_cluster(InfoText& text);
  void describe_keyspace(InfoText& text);

  config::Config config_;
  config::Settings settings_;  // as in force: maxmemory is a size
  SystemClock clock_;
  int64_t started_us_ = clock_.monotonic_us();
  uint64_t run_id_ = random_word();
  size_t descriptor_limit_ = 0;
  SettingsChange last_change_;
  uint64_t statistics_resets_ = 0;

  std::unique_ptr<EventLoop> loop_;
  std::unique_ptr<ControlFile> control_;
  std::vector<Door> doors_;
  Cache cache_;
  std::optional<persist::Persistence> persistence_;
  std::optional<commands::Commands> commands_;
  std::list<upstream::NearCache> near_caches_;
  commands::Seats seats_;
  std::optional<ipc::Front> linked_;
  std::optional<resp::Front> redis_;
  Rate command_rate_;
  Fd signals_;
  std::optional<EventLoop::Watch> signal_watch_;
  Watchdog watchdog_;

  bool stopping_ = false;
  bool reload_due_ = false;
  int64_t next_tick_us_ = 0;
};

}  // namespace larder::server
