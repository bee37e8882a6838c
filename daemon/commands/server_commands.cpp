// Databases, settings, statistics and saving.
#include <chrono>
#include <map>
#include <set>

#include "config/redis_conf.hpp"
#include "config/setting_table.hpp"
#include "daemon/commands/call.hpp"

namespace larder::commands {
namespace {

// In one CONFIG GET, which compiles them all in one turn.
constexpr size_t kMaxSettingPatterns = 256;

void ping(Call& call) {
  using reply::Value;
  if (call.size() > 2) return call.arity_error();
  Value pong = call.size() == 2 ? Value{Value::kBulk, 0, std::string(call[1])}
                                : Value{Value::kStatus, 0, "PONG"};
  if (call.client.only_listens()) {
    pong = {.kind = Value::kArray,
            .elements = {{Value::kBulk, 0, "pong"},
                         {Value::kBulk, 0, call.size() == 2 ? pong.text : ""}}};
  }
  // A subscriber pings to learn that its messages still come.
  Forwarder* forwarder = call.client.subscribes_through;
  if (forwarder != nullptr && call.operations.transaction() == nullptr) {
    return forwarder->ping_subscriptions(std::move(pong), call.client.defer_reply());
  }
  std::move(pong).write_to(call.out);
}

void select(Call& call) {
  if (const auto database = call.database(1)) {
    call.client.database = *database;
    call.out.ok();
  }
}

// A mode is taken and makes no difference: keys vanish at once, and are freed in the background.
template <Op kOp>
void flush(Call& call) {
  if (!call.ends_with_flush_mode(1)) return call.syntax_error();
  call.ok(call.operations.run({.op = kOp, .key = {call.client.database, {}}}));
}

void drop_copies(Call& call) {
  if (call.commands.router().upstream_of(call.client.database) == nullptr) {
    return call.error("this database has no upstream, so it has no copies; select one that has");
  }
  call.keyspace().clear(call.client.database);
  call.out.ok();
}

// There are no functions, but test suites flush them.
void flush_functions(Call& call) {
  call.ends_with_flush_mode(2) ? call.out.ok()
                               : call.error("FUNCTION FLUSH only supports SYNC|ASYNC option");
}

void size(Call& call) {
  call.number(call.operations.run({.op = Op::kSize, .key = {call.client.database, {}}}));
}

void swap(Call& call) {
  if (!call.small_integer(1, "invalid first DB index") ||
      !call.small_integer(2, "invalid second DB index")) {
    return;
  }
  const auto first = call.database(1);
  const auto second = first ? call.database(2) : std::nullopt;
  if (second) call.ok(call.operations.swap(*first, *second));
}

void time(Call& call) {
  const auto now =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  call.out.bulks(std::array{std::to_string(now / 1'000'000), std::to_string(now % 1'000'000)});
}

void info(Call& call) {
  std::string sections;
  for (const std::string_view word : call.words.subspan(1)) sections.append(excerpt(word)) += ' ';
  call.out.text(call.commands.administration().info(sections));
}

// redis-cli asks, and goes on after exactly this answer.
void no_cluster(Call& call) { call.error("This instance has cluster support disabled"); }

// ---- Saving ----

void save_in_background(Call& call) {
  if (call.size() > 2 || (call.size() == 2 && !call.is(1, "schedule"))) return call.syntax_error();
  Durability& durability = call.commands.durability();
  if (!durability.can_save()) return call.error(kCannotSave);
  if (durability.saving()) return call.error("Background save already in progress");
  durability.save({});
  call.out.status("Background saving started");
}

// As in Redis, the start stands in until there is a snapshot.
void last_save(Call& call) {
  const int64_t saved_ms = call.commands.durability().last_save_ms();
  call.out.integer((saved_ms != 0 ? saved_ms : call.commands.started_ms()) / 1000);
}

// ---- CONFIG ----

void config_get(Call& call) {
  if (call.size() - 2 > kMaxSettingPatterns) {
    return call.error("CONFIG GET takes at most 256 patterns; use * for every setting");
  }
  config::Assignments all = call.commands.administration().describe_settings();
  // Redis's names for persistence, which its tools ask for.
  const config::Settings& settings = call.commands.settings();
  const auto interval = std::chrono::ceil<std::chrono::seconds>(settings.save_interval).count();
  const bool saves = settings.persistence != config::Persistence::kNone && interval != 0;
  all.emplace_back("save", saves ? fmt::format("{} 1", interval) : "");
  all.emplace_back("appendonly",
                   settings.persistence == config::Persistence::kJournal ? "yes" : "no");

  std::map<size_t, std::string_view> chosen;
  for (const std::string_view pattern : call.words.subspan(2)) {
    if (pattern.size() > kMaxPatternSize) return call.error(kPatternTooLong);
    const Glob glob(to_lower(pattern));
    for (size_t i = 0; i < all.size(); ++i) {
      const std::string_view name = all[i].first;
      // A name that was spelled out comes back in the client's own letter case.
      if (glob.matches(name)) chosen.emplace(i, equals_lower(pattern, name) ? pattern : name);
    }
  }
  call.out.map(chosen.size());
  for (const auto& [i, name] : chosen) {
    call.out.bulk(name);
    call.out.bulk(all[i].second);
  }
}

void config_set(Call& call) {
  if (call.size() % 2 != 0) return call.syntax_error();
  const auto fail = [&](std::string_view name, std::string_view reason) {
    call.error(
        fmt::format("CONFIG SET failed (possibly related to argument '{}') - {}", name, reason));
  };
  config::Assignments changes;
  std::set<const config::Setting*> seen;
  for (size_t i = 2; i < call.size(); i += 2) {
    const auto setting = config::find_setting(excerpt(call[i]));
    if (!setting) {
      const auto advice = config::advice_for_redis_directive(excerpt(call[i]));
      return call.error(fmt::format("Unknown option or number of arguments for CONFIG SET - '{}'{}",
                                    excerpt(call[i]), advice ? ". " + *advice : ""));
    }
    const std::string_view name = (*setting)->name;
    if ((*setting)->change == config::Change::kFixedAtStart) {
      return fail(name,
                  name == "dir" ? "can't set protected config" : "can't set immutable config");
    }
    if (!seen.insert(*setting).second) return fail(name, "duplicate parameter");
    changes.emplace_back(name, call[i + 1]);
    config::Settings trial;
    const Result<> valid = (*setting)->assign({changes.back().second}, trial);
    if (!valid) return fail(name, valid.error().message);
  }
  const Result<> changed = call.commands.administration().change_settings(changes);
  changed ? call.out.ok() : fail(changes[0].first, changed.error().message);
}

void reset_statistics(Call& call) {
  call.commands.administration().reset_statistics();
  call.out.ok();
}

// ---- SLOWLOG ----

void slowlog_get(Call& call) {
  if (call.size() > 3) {
    return call.error(fmt::format(
        "unknown subcommand or wrong number of arguments for '{}'. Try SLOWLOG HELP.", call[1]));
  }
  constexpr std::string_view kBadCount = "count should be greater than or equal to -1";
  const auto wanted = call.size() == 3 ? call.integer(2, kBadCount) : 10;
  if (!wanted) return;
  if (*wanted < -1) return call.error(kBadCount);
  const auto& lines = call.commands.slow_log().lines();
  const size_t count = *wanted == -1 ? lines.size() : std::min<size_t>(*wanted, lines.size());
  call.out.array(count);
  for (size_t i = 0; i < count; ++i) {
    const SlowLog::Line& line = lines[i];
    call.out.array(6);
    for (const int64_t each : {line.id, line.unix_seconds, line.microseconds}) {
      call.out.integer(each);
    }
    call.out.bulks(line.words);
    call.out.bulk(line.address);
    call.out.bulk(line.client_name);
  }
}

void slowlog_reset(Call& call) {
  call.commands.slow_log().clear();
  call.out.ok();
}

using enum Command::Flag;

constexpr Command kServerCommands[] = {
    {"ping", -1, ping, kWhileSubscribed | kQuick},
    {"echo", 2, [](Call& call) { call.out.bulk(call[1]); }},
    {"select", 2, select},
    {"dbsize", 1, size, kReads},
    {"flushdb", -1, flush<Op::kClear>, kWrites | kOnlyRemoves},
    {"flushall", -1, flush<Op::kClearAll>, kWrites | kOnlyRemoves},
    {"dropcopies", 1, drop_copies, kNotInMulti | kNotInScripts},
    {"swapdb", 3, swap, kWrites},
    {"time", 1, time},
    {"info", -1, info},
    {"bgsave", -1, save_in_background, kNotInScripts},
    {"lastsave", 1, last_save},
    {"cluster", -2, no_cluster},
    {"readonly", 1, no_cluster},
    {"config", -2, nullptr},
    {"config|get", -3, config_get, kNotInScripts},
    {"config|help", 2, list_subcommands},
    {"config|resetstat", 2, reset_statistics, kNotInScripts},
    {"config|set", -4, config_set, kNotInScripts | kHasSecrets},
    {"function", -2, nullptr},
    {"function|flush", -2, flush_functions, kNotInScripts},
    {"function|help", 2, list_subcommands},
    {"slowlog", -2, nullptr},
    {"slowlog|get", -2, slowlog_get},
    {"slowlog|help", 2, list_subcommands},
    {"slowlog|len", 2, [](Call& call) { call.out.count(call.commands.slow_log().lines().size()); }},
    {"slowlog|reset", 2, slowlog_reset},
};

}  // namespace

Family server_commands() { return kServerCommands; }

}  // namespace larder::commands
