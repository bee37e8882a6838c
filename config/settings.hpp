// Every setting's value, typed. The table in setting_table.cpp gives names, ranges and help.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/upstream.hpp"

namespace larder::config {

enum class Policy {
  kNoEviction,
  kVolatileTtl,
  kVolatileRandom,
  kVolatileLru,
  kVolatileLfu,
  kAllKeysRandom,
  kAllKeysLru,
  kAllKeysLfu,
  kVolatileLrm,
  kAllKeysLrm,
  kAllKeysS3Fifo,
  kVolatileS3Fifo,
};

enum class Persistence { kNone, kSnapshot, kJournal };
enum class AppendFsync { kEverySecond, kAlways };
enum class LogLevel { kDebug, kVerbose, kNotice, kWarning, kNothing };

// As Redis spells it: "allkeys-lru".
std::string_view name_of(Policy policy);
// The error is as in values.hpp.
Result<Policy> parse_policy(std::string_view text);

inline constexpr uint64_t kMinMaxmemory = uint64_t{1} << 20;
inline constexpr uint64_t kMaxMaxmemory = uint64_t{60} << 30;
inline constexpr uint64_t kDefaultMaxmemory = uint64_t{256} << 20;

// The classes of keyspace event that the letter A stands for.
inline constexpr std::string_view kEventsInA = "g$lshzxetd";

// A [[database]] table: a part of maxmemory that is set aside for one database.
struct DatabaseLimit {
  int number = 0;
  uint64_t maxmemory = 0;
  Policy maxmemory_policy = Policy::kNoEviction;
  bool inherits_policy = false;  // the table names none, so Config copies in the top-level one

  bool operator==(const DatabaseLimit&) const = default;
};

struct Settings {
  // Fixed at start. Loading fills in the paths that were left out, and makes all of them absolute.
  std::string socket;
  uint32_t socket_mode = 0600;
  std::string socket_group;     // empty: the daemon's own
  std::string readonly_socket;  // empty: none
  uint32_t readonly_socket_mode = 0660;
  std::string readonly_socket_group;
  std::string segment;
  std::string dir;
  Persistence persistence = Persistence::kSnapshot;
  bool load_stale_snapshot = true;
  int port = 0;  // 0: none
  std::string bind = "127.0.0.1 -::1";
  std::string unixsocket;  // empty: none
  uint32_t unixsocketperm = 0600;
  int metrics_port = 0;  // 0: none
  std::string metrics_bind = "127.0.0.1 -::1";
  std::vector<Upstream> upstreams;  // from the file alone

  // The rest can change while the daemon runs.
  bool keep_segment = true;
  std::chrono::milliseconds save_interval = std::chrono::minutes(5);  // 0: no timer
  AppendFsync appendfsync = AppendFsync::kEverySecond;
  std::optional<uint64_t> maxmemory;  // unset: the default or what fits; 0: as much as fits
  Policy maxmemory_policy = Policy::kNoEviction;
  std::vector<DatabaseLimit> databases;  // from the file alone, by rising number
  int maxmemory_samples = 5;
  int lfu_log_factor = 10;
  int lfu_decay_time = 1;
  int active_expire_effort = 1;
  int hz = 10;
  int maxclients = 10000;
  LogLevel loglevel = LogLevel::kNotice;
  std::string requirepass;       // once loaded, this holds the password from requirepass_file too
  std::string requirepass_file;  // empty: none
  std::string notify_keyspace_events;  // Redis's letters, in its order
  // Half of the timeout that linked clients have by default, so that they get the error.
  std::chrono::milliseconds script_time_limit = std::chrono::milliseconds(500);
  uint64_t script_memory_limit = uint64_t{256} << 20;
  int slowlog_log_slower_than = 10'000;  // microseconds; negative: nothing is logged
  int slowlog_max_len = 128;

  bool operator==(const Settings&) const = default;
};

}  // namespace larder::config
