// Reading and writing values.
#include "daemon/commands/call.hpp"

namespace larder::commands {
namespace {

constexpr int64_t kAnySize = shm::kMaxValueSize;

Reply read(Call& call, size_t index = 1) {
  return call.operations.run({.op = Op::kGet, .key = call.key(index), .amount = kAnySize});
}

// For SET and its kin, whose times must be above zero.
std::optional<int64_t> deadline_at(Call& call, size_t index, TimeUnit unit) {
  const auto amount = call.integer(index);
  if (!amount) return std::nullopt;
  const auto deadline = *amount > 0 ? unit.deadline(*amount, call.keyspace().now()) : std::nullopt;
  if (!deadline) call.invalid_expire_time();
  return deadline;
}

// The options of SET and GETEX. All but IFEQ may be repeated, but a group allows one choice.
struct Options {
  std::string_view condition;
  std::string_view lifetime;
  std::string_view expected;
  size_t time_index = 0;
  TimeUnit unit{};
  bool get = false;

  bool parse(const Call& call, size_t first, bool for_set) {
    constexpr std::array<std::pair<std::string_view, TimeUnit>, 4> kTimes = {
        {{"ex", kSeconds},
         {"px", kMilliseconds},
         {"exat", kUnixSeconds},
         {"pxat", kUnixMilliseconds}}};
    for (size_t i = first; i < call.size(); ++i) {
      const auto chooses = [&](std::string_view& group, std::string_view name) {
        if (!call.is(i, name) || (!group.empty() && group != name)) return false;
        group = name;
        return true;
      };
      const bool has_argument = i + 1 < call.size();
      if (for_set && call.is(i, "get")) {
        get = true;
      } else if (for_set && has_argument && condition.empty() && chooses(condition, "ifeq")) {
        expected = call[++i];
      } else if (!chooses(lifetime, for_set ? "keepttl" : "persist") &&
                 !(for_set && (chooses(condition, "nx") || chooses(condition, "xx")))) {
        const auto* time =
            std::ranges::find_if(kTimes, [&](auto each) { return chooses(lifetime, each.first); });
        if (time == kTimes.end() || !has_argument) return false;
        unit = time->second;
        time_index = ++i;
      }
    }
    return true;
  }

  std::optional<int64_t> deadline(Call& call) const {
    return time_index == 0 ? shm::kNoDeadline : deadline_at(call, time_index, unit);
  }

  uint8_t flags() const {
    return shm::kDeadline | (lifetime == "keepttl" ? shm::kKeepTtl : 0) |
           (condition == "nx" ? shm::kIfAbsent : 0) | (condition == "xx" ? shm::kIfPresent : 0) |
           (condition == "ifeq" ? shm::kIfEqual : 0);
  }
};

Request set_request(const Call& call, size_t value_index, uint8_t flags = 0,
                    int64_t time = shm::kNoDeadline) {
  return {
      .op = Op::kSet, .flags = flags, .key = call.key(), .value = call[value_index], .time = time};
}

void get_and_set(Call& call, const Request& request) {
  Reply old = read(call);
  if (call.failed(old)) return;
  // The write may overwrite the buffer that holds the old value, so copy the value unless
  // its buffer is shared.
  std::string kept;
  if (!call.commands.owner_of(old.data)) old.data = kept = old.data;
  if (!call.failed(call.operations.run(request))) call.value(old);
}

void set(Call& call) {
  Options options;
  if (!options.parse(call, 3, /*for_set=*/true)) return call.syntax_error();
  const auto deadline = options.deadline(call);
  if (!deadline) return;
  Request request = set_request(call, 2, options.flags(), *deadline);
  request.extra = options.expected;
  options.get ? get_and_set(call, request) : call.ok(call.operations.run(request));
}

void set_with_ttl(Call& call, TimeUnit unit) {
  if (const auto deadline = deadline_at(call, 2, unit)) {
    call.ok(call.operations.run(set_request(call, 3, shm::kDeadline, *deadline)));
  }
}

void get_and_expire(Call& call) {
  Options options;
  if (!options.parse(call, 2, /*for_set=*/false)) return call.syntax_error();
  // Redis looks at the key before it looks at the time.
  const Entry entry = call.operations.find(call.key());
  if (options.lifetime.empty() || !entry || entry.is_collection()) return call.value(read(call));
  if (const auto deadline = options.deadline(call)) {
    call.value(call.operations.run({.op = Op::kGetExpire,
                                    .flags = shm::kDeadline,
                                    .key = call.key(),
                                    .time = *deadline,
                                    .amount = kAnySize}));
  }
}

void get_and_delete(Call& call) {
  call.value(call.operations.run({.op = Op::kGetDelete, .key = call.key(), .amount = kAnySize}));
}

void get_many(Call& call) {
  call.operations.finish_at_once();
  call.out.array(call.size() - 1);
  size_t bytes = 0;
  for (size_t i = 1; i < call.size() && call.out.has_room(0); ++i) {
    Reply reply = read(call, i);
    if (reply.status == Status::kWrongType) reply = {.status = Status::kMiss};
    call.value(reply);
    // Once the reply turns out to be long, check that the remaining values fit before copying them.
    // The usual short MGET never pays for this second look at its keys.
    const bool was_short = std::exchange(bytes, bytes + reply.data.size()) <= kLongBytes;
    if (was_short && bytes > kLongBytes) {
      call.out.has_room(call.commands.router().size_of_local_values(call.client.database,
                                                                    call.words.subspan(i + 1)));
    }
  }
}

void set_many(Call& call, bool if_all_absent) {
  if (call.size() % 2 == 0) return call.arity_error();
  const Reply reply =
      call.operations.set_pairs(call.client.database, call.words.subspan(1), if_all_absent);
  if_all_absent ? call.whether(reply) : call.ok(reply);
}

void increment(Call& call, int64_t by) {
  call.number(call.operations.run({.op = Op::kIncrement, .key = call.key(), .amount = by}));
}

void increment_by(Call& call) {
  if (const auto by = call.integer(2)) increment(call, *by);
}

void decrement_by(Call& call) {
  const auto by = call.integer(2);
  if (by) *by == INT64_MIN ? call.error("decrement would overflow") : increment(call, -*by);
}

void get_range(Call& call) {
  const auto first = call.integer(2);
  const auto last = first ? call.integer(3) : std::nullopt;
  if (!last) return;
  const Reply range = call.operations.get_range(call.key(), *first, *last);
  if (!call.failed(range)) call.out.bulk(range.data);
}

void set_range(Call& call) {
  const auto offset = call.integer(2);
  if (!offset) return;
  if (*offset < 0) return call.error("offset is out of range");
  call.number(call.operations.splice(call.key(), *offset, call[3]));
}

void delete_if_equal(Call& call) {
  call.whether(call.operations.run(
      {.op = Op::kDelete, .flags = shm::kIfEqual, .key = call.key(), .extra = call[2]}));
}

using enum Command::Flag;
constexpr Command::Keys kPairs{1, -1, 2};

// clang-format off
constexpr Command kStringCommands[] = {
    {"get", 2, [](Call& c) { c.value(read(c)); }, kReads | kQuick, kOneKey, Route::kFetchValues},
    {"mget", -2, get_many, kReads, kAllKeys, Route::kFetchValues},
    {"strlen", 2, [](Call& c) { c.number(c.operations.get_range(c.key(), 1, 0)); }, kReads, kOneKey,
     Route::kCopyOrForward},
    {"getrange", 4, get_range, kReads, kOneKey, Route::kCopyOrForward},
    {"substr", 4, get_range, kReads, kOneKey},
    {"set", -3, set, kWrites | kQuick, kOneKey},
    {"setnx", 3, [](Call& c) { c.whether(c.operations.run(set_request(c, 2, shm::kIfAbsent))); },
     kWrites, kOneKey},
    {"setex", 4, [](Call& c) { set_with_ttl(c, kSeconds); }, kWrites, kOneKey},
    {"psetex", 4, [](Call& c) { set_with_ttl(c, kMilliseconds); }, kWrites, kOneKey},
    {"getset", 3, [](Call& c) { get_and_set(c, set_request(c, 2)); }, kWrites, kOneKey},
    {"getdel", 2, get_and_delete, kWrites | kOnlyRemoves, kOneKey},
    {"getex", -2, get_and_expire, kWrites, kOneKey},
    {"mset", -3, [](Call& c) { set_many(c, /*if_all_absent=*/false); }, kWrites, kPairs},
    {"msetnx", -3, [](Call& c) { set_many(c, /*if_all_absent=*/true); }, kWrites, kPairs},
    {"incr", 2, [](Call& c) { increment(c, 1); }, kWrites | kQuick, kOneKey},
    {"decr", 2, [](Call& c) { increment(c, -1); }, kWrites, kOneKey},
    {"incrby", 3, increment_by, kWrites | kQuick, kOneKey},
    {"decrby", 3, decrement_by, kWrites, kOneKey},
    {"incrbyfloat", 3, [](Call& c) { c.value(c.operations.increment_float(c.key(), c[2])); },
     kWrites, kOneKey},
    {"append", 3, [](Call& c) { c.number(c.operations.splice(c.key(), std::nullopt, c[2])); },
     kWrites, kOneKey},
    {"setrange", 4, set_range, kWrites, kOneKey},
    {"delifeq", 3, delete_if_equal, kWrites | kOnlyRemoves, kOneKey},
};
// clang-format on

}  // namespace

Family string_commands() { return kStringCommands; }

}  // namespace larder::commands
