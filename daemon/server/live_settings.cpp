// Changing the settings while the daemon runs, by CONFIG SET or by a reload.
#include "base/log.hpp"
#include "base/text.hpp"
#include "config/database.hpp"
#include "config/setting_table.hpp"
#include "daemon/server/maxmemory.hpp"
#include "daemon/server/server.hpp"

namespace larder::server {
namespace {

// For the daemon's own files, and for clients that are still being greeted.
constexpr size_t kSpareDescriptors = 48;

// The two values of a database's [[database]] table, named as the log and INFO show them.
config::Assignments describe_limit(const config::Settings& settings, int database) {
  const config::DatabaseLimit* limit = config::limit_of(settings, database);
  return {{fmt::format("db{}.maxmemory", database),
           limit != nullptr ? std::to_string(limit->maxmemory) : "none"},
          {fmt::format("db{}.maxmemory-policy", database),
           std::string(limit != nullptr ? config::name_of(limit->maxmemory_policy) : "none")}};
}

}  // namespace

config::Assignments Server::describe_settings() const {
  config::Settings shown = settings_;
  // systemd made that socket, so the settings had no say in it.
  if (activated_address_) {
    shown.socket = activated_address_->path;
    shown.socket_mode = activated_address_->mode;
    shown.socket_group = activated_address_->group;
  }
  return config::describe(shown);
}

Result<> Server::change_settings(const config::Assignments& changes) {
  Result<config::Config> next = config_;
  for (const auto& [name, value] : changes) {
    if (next = next->with(name, value); !next) return next.error();
  }
  return adopt(std::move(*next), "config-set");
}

void Server::reload() {
  notify_reloading();
  std::vector<std::string> warnings;
  Result<config::Config> next = config_.reloaded(warnings);
  const Result<> adopted = next ? adopt(std::move(*next), "reload") : next.error();
  reload_failed_ = !adopted;
  if (adopted) {
    for (const std::string& warning : warnings) log::warning("{}", warning);
    log::notice("reloaded the settings");
  } else {
    log::error("kept the old settings: {}", adopted.error().message);
  }
  notify_ready(status_ = adopted ? "serving" : "serving with the old settings: the reload failed");
}

Result<> Server::adopt(config::Config config, std::string_view cause) {
  config::Settings next = config.settings();
  if (next.maxmemory == config_.settings().maxmemory) {
    next.maxmemory = settings_.maxmemory;
  } else {
    const Result<uint64_t> maxmemory = resolve_maxmemory(next.maxmemory, next.segment);
    if (!maxmemory) return maxmemory.error();
    if (store::segment_size_for(*maxmemory) > segment().header().capacity) {
      return Error{
          "that maxmemory is more than the tmpfs held when the segment was made; put it in "
          "the configuration file, and restart larderd"};
    }
    next.maxmemory = *maxmemory;
  }
  if (Result<> valid = config::check_databases(config.settings(), *next.maxmemory); !valid) {
    return valid;
  }
  config_ = std::move(config);
  const config::Settings before = std::exchange(settings_, std::move(next));
  apply_settings();
  record_change(before, cause);
  if (settings_.maxmemory_policy != before.maxmemory_policy ||
      settings_.databases != before.databases) {
    warn_of_lasting_copies();
  }
  return {};
}

void Server::record_change(const config::Settings& before, std::string_view cause) {
  SettingsChange change{clock_.unix_ms(), cause, {}};
  const auto record = [&](std::string_view name, const std::string& from, const std::string& to) {
    log::notice("{} is now {}", name, quote(to));
    change.settings.push_back({std::string(name), from, to});
  };
  for (const config::Setting& setting : config::all_settings()) {
    // Compared before they are hidden, or a new password would pass for the old one.
    const std::string from = setting.field.print(before);
    const std::string to = setting.field.print(settings_);
    if (from != to) record(setting.name, setting.shown(from), setting.shown(to));
  }
  for (int database = 0; database < shm::kDatabases; ++database) {
    const config::Assignments from = describe_limit(before, database);
    const config::Assignments to = describe_limit(settings_, database);
    for (size_t i = 0; i < to.size(); ++i) {
      if (from[i] != to[i]) record(to[i].first, from[i].second, to[i].second);
    }
  }
  if (!change.settings.empty()) last_change_ = std::move(change);
}

void Server::apply_settings() {
  apply_log_level();
  // Touches in the queues were made under the old policy.
  linked_->touches().collect();
  engine().configure(settings_);
  control_->record_maxmemory(engine().keyspace().maxmemory());
  const size_t spare =
      kSpareDescriptors + (settings_.metrics_port != 0 ? metrics::Front::kMaxConnections : 0);
  const size_t possible = descriptor_limit_ - std::min(descriptor_limit_ - 1, spare);
  if (static_cast<size_t>(settings_.maxclients) > possible) {
    log::warning("lowered maxclients to {}; raise the limit on open files for more", possible);
    settings_.maxclients = static_cast<int>(possible);
  }
  client_count_.limit = settings_.maxclients;
  next_tick_us_ = 0;
}

void Server::apply_log_level() const {
  static_assert(static_cast<int>(config::LogLevel::kNothing) ==
                static_cast<int>(log::Level::kError));
  log::set_level(static_cast<log::Level>(settings_.loglevel));
}

// A copy has no TTL unless its original has, so only an allkeys policy is sure to evict it.
void Server::warn_of_lasting_copies() const {
  bool fills_shared_memory = false;
  for (int database = 0; database < shm::kDatabases; ++database) {
    const auto covers = [&](const config::Upstream& each) { return each.covers(database); };
    if (std::ranges::none_of(settings_.upstreams, covers) ||
        config::name_of(config::policy_of(settings_, database)).starts_with("allkeys")) {
      continue;
    }
    if (config::limit_of(settings_, database) == nullptr) {
      fills_shared_memory = true;
    } else {
      log::warning(
          "copies from an upstream may fill database {} for good; set maxmemory-policy in its "
          "[[database]] table to allkeys-s3fifo or allkeys-lru",
          database);
    }
  }
  if (fills_shared_memory) {
    log::warning(
        "copies from an upstream may fill the cache for good; set maxmemory-policy to "
        "allkeys-s3fifo or allkeys-lru");
  }
}

}  // namespace larder::server
