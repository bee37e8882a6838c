// Databases, settings, statistics and saving.
#include <chrono>
#include <map>
#include <set>

#include "config/redis_conf.hpp"
#include "config/setting_table.hpp"
#include "daemon/resp/call.hpp"
#include "daemon/resp/limits.hpp"

namespace larder::resp {
namespace {

// A mode is taken and makes no difference: keys vanish at once, and are freed in the background.
bool check_flush_mode(const Call& call, size_t index) {
  return call.size() == index ||
         (call.size() == index + 1 && (call.is(index, "sync") || call.is(index, "async")));
}

template <Op kOp>
void flush(Call& call) {
  if (!check_flush_mode(call, 1)) return call.syntax_error();
  call.ok(call.commands.run({.op = kOp, .key = {call.session.database, {}}}));
}

// There are no functions, but test suites flush them.
void flush_functions(Call& call) {
  check_flush_mode(call, 2) ? call.out.ok()
                            : call.error("FUNCTION FLUSH only supports SYNC|ASYNC option");
}

void size(Call& call) {
  call.number(call.commands.run({.op = Op::kSize, .key = {call.session.database, {}}}));
}

void swap(Call& call) {
  if (!call.small_integer(1, "invalid first DB index") ||
      !call.small_integer(2, "invalid second DB index")) {
    return;
  }
  const auto first = call.database(1);
  const auto second = first ? call.database(2) : std::nullopt;
  if (second) call.ok(call.commands.swap(*first, *second));
}

void time(Call& call) {
  const auto now =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  call.out.bulks(std::array{std::to_string(now / 1'000'000), std::to_string(now % 1'000'000)});
}

void info(Call& call) {
  std::string sections;
  for (const std::string_view word : call.words.subspan(1)) sections.append(excerpt(word)) += ' ';
  call.out.verbatim(call.commands.administration().info(sections));
}

// redis-cli asks, and goes on after exactly this answer.
void no_cluster(Call& call) { call.error("This instance has cluster support disabled"); }

// ---- Saving ----

void save(Call& call) {
  call.session.await([](Output& out, const Reply& reply) {
    reply.status == Status::kOk ? out.ok() : out.error(fmt::format("ERR {}", reply.data));
  });
  call.commands.save(call.session);
}

void save_in_background(Call& call) {
  if (call.size() > 2 || (call.size() == 2 && !call.is(1, "schedule"))) return call.syntax_error();
  commands::Durability& durability = call.commands.durability();
  if (!durability.can_save()) return call.error(commands::kCannotSave);
  if (durability.saving()) return call.error("Background save already in progress");
  durability.save({});
  call.out.status("Background saving started");
}

// As in Redis, the start stands in until there is a snapshot.
void last_save(Call& call) {
  const int64_t saved_ms = call.commands.durability().last_save_ms();
  call.out.integer((saved_ms != 0 ? saved_ms : call.hub.started_ms) / 1000);
}

// ---- CONFIG ----

void config_get(Call& call) {
  if (call.size() - 2 > kMaxSettingPatterns) {
    return call.error("CONFIG GET takes at most 256 patterns; use * for every setting");
  }
  config::Assignments all = call.commands.administration().describe_settings();
  // Redis's names for persistence, which its tools ask for.
  const config::Settings& settings = call.hub.settings;
  const auto interval = std::chrono::ceil<std::chrono::seconds>(settings.save_interval).count();
  const bool saves = settings.persistence != config::Persistence::kNone && interval != 0;
  all.emplace_back("save", saves ? fmt::format("{} 1", interval) : "");
  all.emplace_back("appendonly",
                   settings.persistence == config::Persistence::kJournal ? "yes" : "no");

  std::map<size_t, std::string_view> chosen;
  for (const std::string_view pattern : call.words.subspan(2)) {
    if (pattern.size() > kMaxPatternSize) return call.error(commands::kPatternTooLong);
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

using enum Command::Flag;

constexpr Command kServerCommands[] = {
    {"dbsize", 1, size, kReads},
    {"flushdb", -1, flush<Op::kClear>, kWrites | kOnlyRemoves},
    {"flushall", -1, flush<Op::kClearAll>, kWrites | kOnlyRemoves},
    {"swapdb", 3, swap, kWrites},
    {"time", 1, time},
    {"info", -1, info},
    {"save", 1, save, kNotInMulti},
    {"bgsave", -1, save_in_background},
    {"lastsave", 1, last_save},
    {"cluster", -2, no_cluster},
    {"readonly", 1, no_cluster},
    {"config", -2, nullptr},
    {"config|get", -3, config_get},
    {"config|help", 2, list_subcommands},
    {"config|resetstat", 2, reset_statistics},
    {"config|set", -4, config_set},
    {"function", -2, nullptr},
    {"function|flush", -2, flush_functions},
    {"function|help", 2, list_subcommands},
};

}  // namespace

Family server_commands() { return kServerCommands; }

}  // namespace larder::resp
