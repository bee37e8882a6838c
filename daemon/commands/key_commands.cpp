// Deleting, renaming and inspecting keys.
#include "daemon/commands/member_replies.hpp"

namespace larder::commands {
namespace {

using store::Cause;

constexpr size_t kLongestEmbeddedString = 44;
// A key's share of its table, at the usual load.
constexpr uint64_t kTableBytesPerKey = 12;

template <class Action>
size_t count_keys(Call& call, Action action) {
  call.operations.finish_at_once();
  size_t count = 0;
  for (size_t i = 1; i < call.size(); ++i) count += static_cast<bool>(action(call.key(i)));
  return count;
}

void remove_keys(Call& call) {
  call.number(call.operations.remove_keys(call.client.database, call.words.subspan(1)));
}

void exists(Call& call) {
  call.out.count(
      count_keys(call, [&](const store::Key& key) { return call.operations.find_for_read(key); }));
}

// It counts as an access even after CLIENT NO-TOUCH.
void touch(Call& call) {
  call.operations.set_touching(true);
  call.out.count(
      count_keys(call, [&](const store::Key& key) { return call.operations.access(key); }));
  call.operations.set_touching(call.client.counts_accesses);
}

void type(Call& call) {
  const Entry entry = call.operations.find_for_read(call.key());
  call.out.status(entry ? shm::name_of(entry.type()) : "none");
}

// ---- Moving ----

void rename(Call& call, bool replace) {
  const Reply reply = call.operations.transfer(call.key(1), call.key(2), Cause::kRename, replace);
  if (reply.status == Status::kMiss) return call.error("no such key");
  replace ? call.ok(reply) : call.whether(reply);
}

void transfer(Call& call, int database, std::string_view name, Cause cause, bool replace) {
  if (database == call.client.database && name == call[1]) {
    return call.error("source and destination objects are the same");
  }
  call.whether(
      call.operations.transfer(call.key(), call.keyspace().key(database, name), cause, replace));
}

void move(Call& call) {
  if (const auto database = call.database(2)) {
    transfer(call, *database, call[1], Cause::kMove, /*replace=*/false);
  }
}

void copy(Call& call) {
  std::optional<int> database = call.client.database;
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

// ---- Inspecting, which is no access ----

template <class Describe>
void inspect(Call& call, Describe describe) {
  call.commands.engine().evictor().collect_touches();
  const Entry entry = call.operations.find(call.key(2));
  entry ? describe(entry) : call.out.null();
}

// Redis's name for the nearest thing that it has.
std::string_view encoding_of(const Collection& collection) {
  switch (collection.type()) {
    case Type::kHash: return collection.is_large() ? "hashtable" : "listpack";
    case Type::kSet: return is_integer_set(collection) ? "intset" : "hashtable";
    case Type::kSortedSet: return collection.is_large() ? "skiplist" : "listpack";
    default: return "quicklist";
  }
}

void encoding(Call& call) {
  inspect(call, [&](const Entry& entry) {
    if (entry.is_collection()) {
      return call.out.bulk(encoding_of(call.operations.collection_of(entry)));
    }
    std::string scratch;
    if (entry.size() > kLongestEmbeddedString) return call.out.bulk("raw");
    call.out.bulk(parse_integer(entry.value(scratch)) ? "int" : "embstr");
  });
}

void access(Call& call, bool frequency) {
  inspect(call, [&](const Entry& entry) {
    const eviction::AccessTracker& tracker = call.commands.engine().evictor().tracker();
    if (frequency != (tracker.kind() == shm::AccessKind::kFrequency)) {
      return call.error(fmt::format(
          "An LFU maxmemory policy is {} not tracked. Please note that when switching between "
          "policies at runtime LRU and LFU data will take some time to adjust.",
          frequency ? "not selected, access frequency" : "selected, idle time"));
    }
    const shm::Access word = entry.item() ? entry.item()->access() : tracker.fresh();
    call.out.count(frequency ? tracker.counter(word)
                             : tracker.idle_ticks(word) * 60 / shm::kTicksPerMinute);
  });
}

void memory_usage(Call& call) {
  for (size_t i = 3; i < call.size(); i += 2) {
    if (!call.is(i, "samples") || i + 1 == call.size()) return call.syntax_error();
    const auto samples = call.integer(i + 1);
    if (!samples) return;
    if (*samples < 0) return call.syntax_error();
  }
  inspect(call, [&](const Entry& entry) {
    call.out.count(Operations::charge_of(call.key(2), entry) + kTableBytesPerKey);
  });
}

using enum Command::Flag;
constexpr Command::Keys kKeyAfterSubcommand{2, 2, 1};

// OBJECT and MEMORY describe the local copy, if the database has an upstream.
// clang-format off
constexpr Command kKeyCommands[] = {
    {"del", -2, remove_keys, kWrites | kOnlyRemoves, kAllKeys},
    {"unlink", -2, remove_keys, kWrites | kOnlyRemoves, kAllKeys},
    {"exists", -2, exists, kReads, kAllKeys, Route::kFetchPresence},
    {"touch", -2, touch, kReads, kAllKeys},
    {"type", 2, type, kReads, kOneKey, Route::kCopyOrForward},
    {"rename", 3, [](Call& c) { rename(c, /*replace=*/true); }, kWrites, kTwoKeys},
    {"renamenx", 3, [](Call& c) { rename(c, /*replace=*/false); }, kWrites, kTwoKeys},
    {"copy", -3, copy, kWrites, kTwoKeys, Route::kForwardWithinDatabase},
    {"move", 3, move, kWrites, kOneKey, Route::kRefuseMove},
    {"object", -2, nullptr},
    {"object|encoding", 3, encoding, kReads, kKeyAfterSubcommand, Route::kLocal},
    {"object|freq", 3, [](Call& c) { access(c, /*frequency=*/true); },
     kReads, kKeyAfterSubcommand, Route::kLocal},
    {"object|help", 2, list_subcommands},
    {"object|idletime", 3, [](Call& c) { access(c, /*frequency=*/false); },
     kReads, kKeyAfterSubcommand, Route::kLocal},
    {"object|refcount", 3, [](Call& c) { inspect(c, [&](const Entry&) { c.out.count(1); }); },
     kReads, kKeyAfterSubcommand, Route::kLocal},
    {"memory", -2, nullptr},
    {"memory|help", 2, list_subcommands},
    {"memory|usage", -3, memory_usage, kReads, kKeyAfterSubcommand, Route::kLocal},
};
// clang-format on

}  // namespace

Family key_commands() { return kKeyCommands; }

}  // namespace larder::commands
