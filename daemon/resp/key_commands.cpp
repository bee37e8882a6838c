// Finding, deleting, renaming and inspecting keys.
#include <cstdlib>
#include <utility>

#include "daemon/resp/call.hpp"

namespace larder::resp {
namespace {

using store::Cause;

constexpr size_t kMaxScanReply = 16 << 20;
constexpr size_t kLongestEmbeddedString = 44;
// A key's share of its table, at the usual load.
constexpr uint64_t kTableBytesPerKey = 12;

template <class Action>
void count_keys(Call& call, Action action) {
  call.commands.finish_at_once();
  size_t count = 0;
  for (size_t i = 1; i < call.size(); ++i) {
    const Reply reply = action(call.key(i));
    if (call.failed(reply)) return;
    count += reply.status == Status::kOk ? 1 : 0;
  }
  call.count(count);
}

template <Op kOp>
void count_with(Call& call) {
  count_keys(call,
             [&](const store::Key& key) { return call.commands.run({.op = kOp, .key = key}); });
}

void touch(Call& call) {
  count_keys(call, [&](const store::Key& key) { return call.commands.get_range(key, 1, 0); });
}

void type(Call& call) {
  const Reply reply = call.commands.run({.op = Op::kPeek, .key = call.key()});
  call.out.status(reply.status == Status::kOk ? "string" : "none");
}

// ---- Moving ----

void rename(Call& call, bool replace) {
  const Reply reply = call.commands.transfer(call.key(1), call.key(2), Cause::kRename, replace);
  if (reply.status == Status::kMiss) return call.error("no such key");
  replace ? call.ok(reply) : call.whether(reply);
}

void transfer(Call& call, int database, std::string_view name, Cause cause, bool replace) {
  if (database == call.session.database && name == call[1]) {
    return call.error("source and destination objects are the same");
  }
  call.whether(
      call.commands.transfer(call.key(), call.keyspace().key(database, name), cause, replace));
}

void move(Call& call) {
  if (const auto database = call.database(2)) {
    transfer(call, *database, call[1], Cause::kMove, /*replace=*/false);
  }
}

void copy(Call& call) {
  std::optional<int> database = call.session.database;
  bool replace = false;
  for (size_t i = 3; i < call.size(); ++i) {
    if (call.is(i, "replace")) {
      replace = true;
    } else if (!call.is(i, "db") || i + 1 == call.size()) {
      return call.syntax_error();
    } else if (database = call.database(++i); !database) {
      return;
    }
  }
  transfer(call, *database, call[2], Cause::kCopy, replace);
}

// ---- Walking ----

// Gathers keys, since their number has to be sent before them.
struct Gathered {
  Output keys;
  size_t count = 0;

  uint32_t add(commands::Commands& commands, int database, uint32_t cursor, const Glob& glob,
               int64_t& effort) {
    return commands.walk(database, cursor, glob, effort, [&](std::string_view key, const auto&) {
      keys.bulk(key);
      ++count;
    });
  }
  void send(Output& out) {
    out.array(count);
    out.splice(keys);
  }
};

bool check_pattern(Call& call, std::string_view pattern) {
  if (pattern.size() > kMaxPatternSize) call.error(commands::kPatternTooLong);
  return pattern.size() <= kMaxPatternSize;
}

void keys(Call& call) {
  if (!check_pattern(call, call[1])) return;
  call.session.continue_with([&session = call.session, glob = Glob(call[1]), found = Gathered(),
                              cursor = uint32_t{0}](Output& out) mutable {
    int64_t effort = INT64_MAX;
    cursor = found.add(session.hub().commands, session.database, cursor, glob, effort);
    const bool done = cursor == 0 || found.keys.overflowed();
    session.job_bytes = done ? 0 : found.keys.memory();
    if (done) found.send(out);
    return done;
  });
}

void random_key(Call& call) {
  call.session.continue_with([&session = call.session](Output& out) {
    const std::optional<Reply> reply = session.hub().commands.random_key(session.database);
    if (reply) reply->status == Status::kOk ? out.bulk(reply->data) : out.null();
    return reply.has_value();
  });
}

// As lenient as Redis: a sign is allowed, and an empty word is zero.
std::optional<uint64_t> parse_cursor(std::string_view word) {
  const std::string text(excerpt(word));
  char* end = nullptr;
  errno = 0;
  const uint64_t cursor = std::strtoull(text.c_str(), &end, 10);
  if (errno != 0 || std::cmp_not_equal(end - text.c_str(), word.size()) || text.starts_with(' '))
    return std::nullopt;
  return cursor;
}

void scan(Call& call) {
  const auto cursor = parse_cursor(call[1]);
  if (!cursor) return call.error("invalid cursor");
  std::string_view pattern = "*";
  std::optional<int64_t> count = 10;
  bool wants_strings = true;
  for (size_t i = 2; i < call.size(); i += 2) {
    if (i + 1 == call.size()) return call.syntax_error();
    if (call.is(i, "match")) {
      pattern = call[i + 1];
    } else if (call.is(i, "type")) {
      wants_strings = call.is(i + 1, "string");
    } else if (!call.is(i, "count")) {
      return call.syntax_error();
    } else if (count = call.integer(i + 1); !count || *count < 1) {
      if (count) call.syntax_error();
      return;
    }
  }
  if (!check_pattern(call, pattern)) return;
  // Clients take COUNT at its word, so a large one is worth several turns.
  call.session.continue_with([&session = call.session, glob = Glob(pattern), found = Gathered(),
                              next = static_cast<uint32_t>(*cursor), effort = *count,
                              wants_strings](Output& out) mutable {
    next =
        wants_strings ? found.add(session.hub().commands, session.database, next, glob, effort) : 0;
    const bool done = next == 0 || effort <= 0 || found.keys.unsent() > kMaxScanReply;
    session.job_bytes = done ? 0 : found.keys.memory();
    if (!done) return false;
    out.array(2);
    out.bulk(std::to_string(next));
    found.send(out);
    return true;
  });
}

// ---- Inspecting, which is no access ----

template <class Describe>
void inspect(Call& call, Describe describe) {
  call.commands.engine().evictor().collect_touches();
  const store::Slot slot = call.keyspace().find(call.key(2));
  slot ? describe(call.keyspace().view(slot)) : call.out.null();
}

void encoding(Call& call) {
  inspect(call, [&](const shm::ItemView& item) {
    std::string scratch;
    if (item.value_size() > kLongestEmbeddedString) return call.out.bulk("raw");
    call.out.bulk(parse_integer(item.value(scratch)) ? "int" : "embstr");
  });
}

void access(Call& call, bool frequency) {
  inspect(call, [&](const shm::ItemView& item) {
    const eviction::AccessTracker& tracker = call.commands.engine().evictor().tracker();
    if (frequency != (tracker.kind() == shm::AccessKind::kFrequency)) {
      return call.error(fmt::format(
          "An LFU maxmemory policy is {} not tracked. Please note that when switching between "
          "policies at runtime LRU and LFU data will take some time to adjust.",
          frequency ? "not selected, access frequency" : "selected, idle time"));
    }
    call.count(frequency ? tracker.counter(item.access())
                         : tracker.idle_ticks(item.access()) * 60 / shm::kTicksPerMinute);
  });
}

void memory_usage(Call& call) {
  for (size_t i = 3; i < call.size(); i += 2) {
    if (!call.is(i, "samples") || i + 1 == call.size()) return call.syntax_error();
    const auto samples = call.integer(i + 1);
    if (!samples) return;
    if (*samples < 0) return call.syntax_error();
  }
  inspect(call,
          [&](const auto& item) { call.count(store::item_charge(item) + kTableBytesPerKey); });
}

using enum Command::Flag;
constexpr Command::Keys kKeyAfterSubcommand{2, 2, 1};

// clang-format off
constexpr Command kKeyCommands[] = {
    {"del", -2, count_with<Op::kDelete>, kWrites | kOnlyRemoves, kAllKeys},
    {"unlink", -2, count_with<Op::kDelete>, kWrites | kOnlyRemoves, kAllKeys},
    {"exists", -2, count_with<Op::kPeek>, kReads, kAllKeys},
    {"touch", -2, touch, kReads, kAllKeys},
    {"type", 2, type, kReads, kOneKey},
    {"rename", 3, [](Call& c) { rename(c, /*replace=*/true); }, kWrites, kTwoKeys},
    {"renamenx", 3, [](Call& c) { rename(c, /*replace=*/false); }, kWrites, kTwoKeys},
    {"copy", -3, copy, kWrites, kTwoKeys},
    {"move", 3, move, kWrites, kOneKey},
    {"keys", 2, keys, kReads},
    {"scan", -2, scan, kReads},
    {"randomkey", 1, random_key, kReads},
    {"object", -2, nullptr},
    {"object|encoding", 3, encoding, kReads, kKeyAfterSubcommand},
    {"object|freq", 3, [](Call& c) { access(c, /*frequency=*/true); }, kReads, kKeyAfterSubcommand},
    {"object|help", 2, list_subcommands},
    {"object|idletime", 3, [](Call& c) { access(c, /*frequency=*/false); },
     kReads, kKeyAfterSubcommand},
    {"object|refcount", 3, [](Call& c) { inspect(c, [&](const auto&) { c.count(1); }); },
     kReads, kKeyAfterSubcommand},
    {"memory", -2, nullptr},
    {"memory|help", 2, list_subcommands},
    {"memory|usage", -3, memory_usage, kReads, kKeyAfterSubcommand},
};
// clang-format on

}  // namespace

Family key_commands() { return kKeyCommands; }

}  // namespace larder::resp
