#include "config/setting_table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <climits>
#include <vector>

#include "base/text.hpp"
#include "config/addresses.hpp"
#include "config/password.hpp"
#include "config/paths.hpp"
#include "config/redis_conf.hpp"
#include "config/values.hpp"

namespace larder::config {
namespace {

// In the order of their enums.
constexpr std::array<std::string_view, 12> kPolicies = {
    "noeviction",   "volatile-ttl",   "volatile-random", "volatile-lru",
    "volatile-lfu", "allkeys-random", "allkeys-lru",     "allkeys-lfu",
    "volatile-lrm", "allkeys-lrm",    "allkeys-s3fifo",  "volatile-s3fifo"};
constexpr std::array<std::string_view, 5> kLogLevels = {"debug", "verbose", "notice", "warning",
                                                        "nothing"};

constexpr std::array<std::string_view, 3> kPersistences = {"none", "snapshot", "journal"};
constexpr std::array<std::string_view, 2> kAppendFsyncs = {"everysec", "always"};

// Words that Redis's users give for a choice, and what to tell them.
struct RedisWords {
  std::string_view words;
  std::string_view advice;
};

constexpr RedisWords kRedisPersistences[] = {
    {"aof appendonly", "what Redis calls AOF is journal"},
    {"rdb save", "what Redis calls RDB is snapshot"},
    {"no false off", "to keep nothing on disk, choose none"}};
constexpr RedisWords kRedisAppendFsyncs[] = {
    {"no false off never none",
     "Larder always syncs its journal, and everysec does so least often; for no journal, start "
     "with persistence set to snapshot or none"}};

// `parse` turns an Input into a Result; `print` turns the member into text that `parse` accepts.
template <class T, class Parse, class Print>
Field field(std::string_view kind, T Settings::*member, Parse parse, Print print) {
  return {kind,
          [=](const Input& input, Settings& settings) -> Result<> {
            const auto value = parse(input);
            if (!value) return value.error();
            settings.*member = static_cast<T>(*value);
            return {};
          },
          [=](const Settings& settings) { return std::string(print(settings.*member)); },
          [=](const Settings& from, Settings& to) { to.*member = from.*member; }};
}

std::string decimal(int64_t number) { return std::to_string(number); }

Field whole(int Settings::*member, int least, int most) {
  return field(
      "NUMBER", member, [=](const Input& in) { return parse_whole(in.text, least, most); },
      decimal);
}

Field clamped(int Settings::*member, int64_t least, int64_t most) {
  const auto parse = [=](const Input& in) {
    auto value = parse_whole(in.text, 0, INT_MAX);
    if (value) *value = std::clamp(*value, least, most);
    return value;
  };
  return field("NUMBER", member, parse, decimal);
}

Field boolean(bool Settings::*member) {
  return field(
      "yes|no", member, [](const Input& in) { return parse_boolean(in.text); },
      [](bool value) { return value ? "yes" : "no"; });
}

template <class Enum>
Field choice(Enum Settings::*member, std::span<const std::string_view> names,
             std::span<const RedisWords> redis_words = {}) {
  const auto parse = [=](const Input& in) -> Result<size_t> {
    for (const auto& [words, advice] : redis_words) {
      if (std::ranges::count(split_words(words), canonical(in.text)) == 0) continue;
      return Error{fmt::format("is not one of {}; {}", fmt::join(names, ", "), advice)};
    }
    return parse_choice(in.text, names);
  };
  return field("NAME", member, parse,
               [=](Enum value) { return names[static_cast<size_t>(value)]; });
}

Field text(std::string Settings::*member) {
  return field(
      "TEXT", member, [](const Input& in) { return Result<std::string>(in.text); },
      std::identity());
}

Field password(std::string Settings::*member, std::string_view file_key) {
  const auto parse = [=](const Input& in) -> Result<std::string> {
    if (const Result<> valid = check_typed_password(in.text, file_key); !valid)
      return valid.error();
    return in.text;
  };
  return field("TEXT", member, parse, std::identity());
}

Field path(std::string Settings::*member, size_t max_length = PATH_MAX - 1) {
  return field(
      "PATH", member, [=](const Input& in) { return parse_path(in.text, in.folder, max_length); },
      std::identity());
}

// Empty is none.
Field optional_path(std::string Settings::*member, size_t max_length = PATH_MAX - 1) {
  const auto parse = [=](const Input& in) {
    return in.text.empty() ? Result<std::string>(in.text)
                           : parse_path(in.text, in.folder, max_length);
  };
  return field("PATH", member, parse, std::identity());
}

Field addresses(std::string Settings::*member) {
  const auto parse = [](const Input& in) -> Result<std::string> {
    if (const auto parsed = parse_addresses(in.text); !parsed) return parsed.error();
    return std::string(trim(in.text));
  };
  return field(kListKind, member, parse, std::identity());
}

Field event_classes(std::string Settings::*member) {
  return field(
      "LETTERS", member, [](const Input& in) { return parse_event_classes(in.text); },
      std::identity());
}

Field mode(uint32_t Settings::*member) {
  return field(
      "MODE", member, [](const Input& in) { return parse_mode(in.text); },
      [](uint32_t value) { return fmt::format("{:o}", value); });
}

std::string duration_text(std::chrono::milliseconds value) {
  const int64_t count = value.count();
  return count % 1000 == 0 ? decimal(count / 1000) : fmt::format("{}ms", count);
}

Field duration(std::chrono::milliseconds Settings::*member, std::chrono::milliseconds least) {
  return field(
      "DURATION", member, [=](const Input& in) { return parse_duration(in.text, least); },
      duration_text);
}

Field memory_limit(std::optional<uint64_t> Settings::*member) {
  const auto parse = [](const Input& in) -> Result<uint64_t> {
    auto bytes = parse_size(in.text);
    if (!bytes || *bytes == 0 || (*bytes >= kMinMaxmemory && *bytes <= kMaxMaxmemory)) return bytes;
    return Error{fmt::format("is too {}; give {}mb to {}gb with its unit, or 0 for all that fits",
                             *bytes < kMinMaxmemory ? "small" : "large", kMinMaxmemory >> 20,
                             kMaxMaxmemory >> 30)};
  };
  return field("SIZE", member, parse, [](std::optional<uint64_t> bytes) {
    return std::to_string(bytes.value_or(kDefaultMaxmemory));
  });
}

// The longest stays well within systemd's watchdog, which is not fed while a script runs.
Field script_time(std::chrono::milliseconds Settings::*member) {
  const auto parse = [](const Input& in) -> Result<std::chrono::milliseconds> {
    auto time = parse_duration(in.text, {});
    if (!time || (time->count() > 0 && *time <= std::chrono::seconds(20))) return time;
    return Error{"is out of range; give 1ms to 20s with its unit, such as 500ms"};
  };
  return field("DURATION", member, parse, duration_text);
}

Field script_memory(uint64_t Settings::*member) {
  const auto parse = [](const Input& in) -> Result<uint64_t> {
    auto bytes = parse_size(in.text);
    if (!bytes || (*bytes >= (1 << 20) && *bytes <= (1 << 30))) return bytes;
    return Error{"is out of range; give 1mb to 1gb with its unit"};
  };
  return field("SIZE", member, parse, [](uint64_t bytes) { return std::to_string(bytes); });
}

// For a setting that Redis's users and tools expect, and that has only one value here.
Field constant(uint32_t value) {
  return {"NUMBER",
          [=](const Input& in, Settings&) -> Result<> {
            if (const auto given = parse_size(in.text); given && *given == value) return {};
            return Error{fmt::format("is not supported; the value is always {}", value)};
          },
          [=](const Settings&) { return decimal(value); }, [](const Settings&, Settings&) {}};
}

std::string explain_unknown(std::string_view name, std::span<const std::string_view> names) {
  // A value that has run into its name may be a password, so only the name is repeated.
  name = trim(name);
  if (const size_t end = name.find_first_of(" \t=:"); end != name.npos) {
    return fmt::format("unknown setting that starts with {}; give the name and its value apart",
                       echo(name.substr(0, end)));
  }
  if (const auto advice = advice_for_redis_directive(name)) return *advice;
  if (const auto near = nearest(name, names)) {
    return fmt::format("unknown setting {}; the nearest is {} (larderd --help lists them all)",
                       echo(name), *near);
  }
  if (canonical(name).starts_with("requirepass")) {
    return "unknown setting that starts with requirepass; use requirepass or requirepass-file";
  }
  return fmt::format("unknown setting {}; larderd --help lists them all", echo(name));
}

}  // namespace

std::span<const Setting> all_settings() {
  using enum Change;
  static const std::vector<Setting> kTable = {
      {"socket", kFixedAtStart, path(&Settings::socket, kMaxSocketPath),
       "The Unix socket that clients connect to"},
      {"socket-mode", kFixedAtStart, mode(&Settings::socket_mode),
       "The socket's permissions, in octal"},
      {"socket-group", kFixedAtStart, text(&Settings::socket_group), "The socket's group"},
      {"readonly-socket", kFixedAtStart, optional_path(&Settings::readonly_socket, kMaxSocketPath),
       "A second socket, whose clients can only read"},
      {"readonly-socket-mode", kFixedAtStart, mode(&Settings::readonly_socket_mode),
       "Its permissions, in octal"},
      {"readonly-socket-group", kFixedAtStart, text(&Settings::readonly_socket_group), "Its group"},
      {"segment", kFixedAtStart, path(&Settings::segment), "The shared-memory file, on a tmpfs"},
      {"dir", kFixedAtStart, path(&Settings::dir), "The folder for the daemon's own files"},
      {"databases", kFixedAtStart, constant(16), "The number of databases"},
      {"persistence", kFixedAtStart,
       choice(&Settings::persistence, kPersistences, kRedisPersistences),
       "What goes to disk: none, snapshot or journal"},
      {"load-stale-snapshot", kFixedAtStart, boolean(&Settings::load_stale_snapshot),
       "Whether to load a snapshot that is older than the last write"},
      {"save-interval", kLive, duration(&Settings::save_interval, {}),
       "The time between snapshots, such as 5m; 0 is only at a clean stop and on save"},
      {"appendfsync", kLive, choice(&Settings::appendfsync, kAppendFsyncs, kRedisAppendFsyncs),
       "When the journal is synced: everysec or always"},
      {"keep-segment", kLive, boolean(&Settings::keep_segment),
       "Whether the cache outlives a clean stop"},
      {"maxmemory", kLive, memory_limit(&Settings::maxmemory),
       "The cache's size, such as 1gb; 0 is all that fits"},
      {"maxmemory-policy", kLive, choice(&Settings::maxmemory_policy, kPolicies),
       "What to evict at maxmemory, such as allkeys-lru"},
      {"maxmemory-samples", kLive, whole(&Settings::maxmemory_samples, 1, 1024),
       "Keys examined for each eviction"},
      {"lfu-log-factor", kLive, whole(&Settings::lfu_log_factor, 0, INT_MAX),
       "How slowly the LFU counter climbs"},
      {"lfu-decay-time", kLive, whole(&Settings::lfu_decay_time, 0, INT_MAX),
       "Idle minutes for the LFU counter to fall by one"},
      {"active-expire-effort", kLive, whole(&Settings::active_expire_effort, 1, 10),
       "How hard to look for expired keys, 1 to 10"},
      {"hz", kLive, clamped(&Settings::hz, 1, 500), "Background ticks a second"},
      {"maxclients", kLive, whole(&Settings::maxclients, 1, INT_MAX),
       "The most connections at once"},
      {"loglevel", kLive, choice(&Settings::loglevel, kLogLevels),
       "debug, verbose, notice, warning or nothing"},
      {"port", kFixedAtStart, whole(&Settings::port, 0, UINT16_MAX),
       "The TCP port for Redis clients; 0 is none"},
      {"bind", kFixedAtStart, addresses(&Settings::bind), "The addresses of that port"},
      {"unixsocket", kFixedAtStart, optional_path(&Settings::unixsocket, kMaxSocketPath),
       "A Unix socket for Redis clients"},
      {"unixsocketperm", kFixedAtStart, mode(&Settings::unixsocketperm),
       "Its permissions, in octal"},
      {"metrics-port", kFixedAtStart, whole(&Settings::metrics_port, 0, UINT16_MAX),
       "The TCP port that serves /metrics to Prometheus; 0 is none"},
      {"metrics-bind", kFixedAtStart, addresses(&Settings::metrics_bind),
       "The addresses of metrics-port, which asks for no password"},
      {"requirepass", kLive, password(&Settings::requirepass, "requirepass-file"),
       "The password for Redis clients", true},
      {"requirepass-file", kOnReload, optional_path(&Settings::requirepass_file),
       "A file that holds that password instead"},
      {"notify-keyspace-events", kLive, event_classes(&Settings::notify_keyspace_events),
       "Which changes are published, in Redis's letters"},
      {"script-time-limit", kLive, script_time(&Settings::script_time_limit),
       "How long a Lua script may run, such as 500ms"},
      {"script-memory-limit", kLive, script_memory(&Settings::script_memory_limit),
       "The memory that a Lua script and its writes may take"},
      {"slowlog-log-slower-than", kLive, whole(&Settings::slowlog_log_slower_than, -1, INT_MAX),
       "Microseconds that put a command in SLOWLOG; -1 is never"},
      {"slowlog-max-len", kLive, whole(&Settings::slowlog_max_len, 0, 10'000),
       "How many commands SLOWLOG keeps"},
      {"proto-max-bulk-len", kFixedAtStart, constant(64 << 20), "The longest value, in bytes"},
  };
  return kTable;
}

Result<const Setting*> find_setting(std::string_view name) {
  const std::string wanted = canonical(name);
  std::vector<std::string_view> names;
  for (const Setting& setting : all_settings()) {
    if (setting.name == wanted) return &setting;
    names.push_back(setting.name);
  }
  return Error{explain_unknown(name, names)};
}

Result<> Setting::assign(const Input& input, Settings& settings) const {
  // Paths and names go on to C functions, which would stop at a NUL.
  const Result<> parsed = input.text.find('\0') == std::string::npos ? field.parse(input, settings)
                                                                     : Error{"holds a NUL byte"};
  if (parsed) return {};
  return Error{fmt::format("{}: {} {}", name, echo(shown(input.text)), parsed.error().message)};
}

std::string Setting::shown(std::string_view value) const {
  return std::string(secret && !value.empty() ? "(hidden)" : value);
}

std::string_view name_of(Policy policy) { return kPolicies[static_cast<size_t>(policy)]; }

Result<Policy> parse_policy(std::string_view text) {
  const Result<size_t> position = parse_choice(text, kPolicies);
  if (!position) return position.error();
  return static_cast<Policy>(*position);
}

}  // namespace larder::config
