#include "daemon/upstream/writes.hpp"

#include "base/text.hpp"
#include "daemon/commands/commands.hpp"

namespace larder::upstream {
namespace {

using commands::Op;
using commands::Reply;
using commands::Request;
using commands::Status;
using Replies = std::vector<Value>;

// Scripts for what no single command does on every version. They look at a key only with GET and
// PTTL, which a fetch needs anyway, so that the upstream's user needs no further rights.
constexpr const char* kSetIfEqual =
    "if redis.call('get', KEYS[1]) ~= ARGV[1] then return false end "
    "return redis.call('set', KEYS[1], unpack(ARGV, 2))";
constexpr const char* kDeleteIfEqual =
    "local value = redis.call('get', KEYS[1]) "
    "if value and value ~= ARGV[1] then return -1 end "
    "return redis.call('del', KEYS[1])";
constexpr const char* kTakeIfItFits =
    "local size = #(redis.call('get', KEYS[1]) or '') "
    "if size > tonumber(ARGV[1]) then return size end "
    "return redis.call(ARGV[2], KEYS[1], unpack(ARGV, 3))";
// Lua's numbers cannot hold every 64-bit sum, so the sum comes back as text.
constexpr const char* kIncrementIfPresent =
    "if redis.call('pttl', KEYS[1]) == -2 then return false end "
    "redis.call('incrby', KEYS[1], ARGV[1]) "
    "return redis.call('get', KEYS[1])";

Command operator+(Command left, const Command& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

// Copies a value once, where a braced list of strings would copy it twice.
Command words(std::initializer_list<std::string_view> all) { return {all.begin(), all.end()}; }

Reply ok_if(bool holds, Status otherwise) { return {.status = holds ? Status::kOk : otherwise}; }

bool is_valid_time(int64_t time, uint8_t flags, int64_t now) {
  return time == shm::kNoDeadline || (flags & shm::kDeadline) != 0 ||
         (time > 0 && time < shm::kNoDeadline - now);
}

// As SET and GETEX take it. A TTL stays a TTL, so that the two clocks need not agree.
Command lifetime(int64_t time, uint8_t flags) {
  if (time == shm::kNoDeadline) return {};
  return {(flags & shm::kDeadline) != 0 ? "PXAT" : "PX",
          std::to_string(std::max<int64_t>(time, 1))};
}

Translation set(const Request& request, const std::string& key) {
  const auto has = [&](uint8_t flag) { return (request.flags & flag) != 0; };
  const std::string_view value = request.value;
  const Command fresh = lifetime(request.time, request.flags);
  const Command life = has(shm::kKeepTtl) && !has(shm::kIfAbsent) ? Command{"KEEPTTL"} : fresh;
  std::vector<Command> commands;
  if (has(shm::kIfEqual)) {
    commands.push_back(words({"EVAL", kSetIfEqual, "1", key, request.extra, value}) + life);
  } else if (has(shm::kIfAbsent | shm::kIfPresent)) {
    commands.push_back(words({"SET", key, value, has(shm::kIfAbsent) ? "NX" : "XX"}) + life);
  } else if (has(shm::kKeepTtl) && !fresh.empty()) {
    commands.push_back(words({"SET", key, value, "XX", "KEEPTTL"}));
    commands.push_back(words({"SET", key, value, "NX"}) + fresh);
    return {{key}, std::move(commands), [](const Replies&) { return Reply{}; }};
  } else {
    commands.push_back(words({"SET", key, value}) + life);
  }
  return {{key}, std::move(commands), [](const Replies& replies) {
            return ok_if(replies[0].kind != Value::kNil, Status::kConditionFailed);
          }};
}

Result<Translation> set_many(const Request& request, int64_t now) {
  Translation all{{}, {}, [](const Replies&) { return Reply{}; }};
  bool times_hold = true;
  const bool whole = commands::for_each_write(
      request.value, [&](std::string_view key, std::string_view value, int64_t time) {
        if (all.keys.size() > commands::kMaxUpstreamKeys) return;  // it will be refused
        times_hold &= is_valid_time(time, request.flags, now);
        all.keys.emplace_back(key);
        all.commands.push_back(words({"SET", key, value}) + lifetime(time, request.flags));
      });
  if (!whole) return Error{std::string(commands::kMalformedBatch)};
  if (!times_hold) return Error{std::string(commands::kInvalidTime)};
  return all;
}

Translation remove(const Request& request, const std::string& key) {
  const Command command =
      (request.flags & shm::kIfEqual) != 0
          ? Command{"EVAL", kDeleteIfEqual, "1", key, std::string(request.extra)}
          : Command{"DEL", key};
  return {{key}, {command}, [](const Replies& replies) {
            const int64_t count = replies[0].integer;
            return ok_if(count > 0, count == 0 ? Status::kMiss : Status::kConditionFailed);
          }};
}

Translation take(const Request& request, const std::string& key) {
  const Command life = lifetime(request.time, request.flags);
  const Command action = request.op == Op::kGetDelete
                             ? Command{"GETDEL"}
                             : Command{"GETEX"} + (life.empty() ? Command{"PERSIST"} : life);
  const std::string room = std::to_string(std::max<int64_t>(request.amount, 0));
  return {{key},
          {Command{"EVAL", kTakeIfItFits, "1", key, room} + action},
          [](const Replies& replies) -> Reply {
            const Value& reply = replies[0];
            if (reply.kind == Value::kBulk) return {.data = reply.text};
            if (reply.kind == Value::kNil) return {.status = Status::kMiss};
            if (std::cmp_greater(reply.integer, shm::kMaxValueSize)) return kValueTooLarge;
            return {.status = Status::kBufferTooSmall, .integer = reply.integer};
          }};
}

Translation increment(const Request& request, const std::string& key, int64_t now) {
  const std::string amount = std::to_string(request.amount);
  const bool is_deadline = (request.flags & shm::kDeadline) != 0;
  const bool may_create = (request.flags & shm::kIfPresent) == 0;
  // A new counter whose deadline has passed is reported, and never stored.
  const Reply if_absent = may_create ? Reply{.integer = request.amount, .deadline = request.time}
                                     : Reply{.status = Status::kMiss};
  std::vector<Command> commands;
  if (!may_create || (is_deadline && request.time < now)) {
    commands.push_back({"EVAL", kIncrementIfPresent, "1", key, amount});
  } else {
    if (request.time != shm::kNoDeadline) {
      // Send a TTL and not a deadline. If a deadline passed on the way, SET would store nothing,
      // and INCRBY would create a key that never expires.
      const int64_t ttl = is_deadline ? request.time - now : request.time;
      commands.push_back(Command{"SET", key, "0", "NX"} + lifetime(ttl, 0));
    }
    commands.push_back({"INCRBY", key, amount});
  }
  commands.push_back({"PTTL", key});
  return {{key}, std::move(commands), [now, if_absent](const Replies& replies) -> Reply {
            const Value& sum = replies[replies.size() - 2];
            if (sum.kind == Value::kNil) return if_absent;
            return {.integer = parse_integer(sum.text).value_or(sum.integer),
                    .deadline = deadline_from(replies.back(), now)};
          }};
}

Translation expire(const Request& request, const std::string& key) {
  const bool persists = request.op == Op::kPersist;
  if (persists || request.time == shm::kNoDeadline) {
    return {{key}, {{"PTTL", key}, {"PERSIST", key}}, [persists](const Replies& replies) {
              if (replies[0].integer == kAbsentPttl) return Reply{.status = Status::kMiss};
              return ok_if(!persists || replies[1].integer != 0, Status::kConditionFailed);
            }};
  }
  const char* name = (request.flags & shm::kDeadline) != 0 ? "PEXPIREAT" : "PEXPIRE";
  return {{key},
          {{name, key, std::to_string(std::max<int64_t>(request.time, 1))}},
          [](const Replies& replies) { return ok_if(replies[0].integer != 0, Status::kMiss); }};
}

}  // namespace

Result<Translation> translate(const Request& request, int64_t now) {
  if (request.op == Op::kSetMany) return set_many(request, now);
  const bool has_time =
      request.op != Op::kDelete && request.op != Op::kGetDelete && request.op != Op::kPersist;
  if (has_time && !is_valid_time(request.time, request.flags, now)) {
    return Error{std::string(commands::kInvalidTime)};
  }
  const std::string key(request.key.bytes);
  switch (request.op) {
    case Op::kSet:
    case Op::kFulfil: return set(request, key);
    case Op::kDelete: return remove(request, key);
    case Op::kGetDelete:
    case Op::kGetExpire: return take(request, key);
    case Op::kIncrement: return increment(request, key, now);
    case Op::kExpire:
    case Op::kPersist: return expire(request, key);
    default: return Error{"this operation cannot be forwarded to an upstream"};
  }
}

int64_t deadline_from(const Value& pttl, int64_t asked_ms) {
  if (pttl.integer == kNoPttl) return shm::kNoDeadline;
  return asked_ms + std::clamp<int64_t>(pttl.integer, 0, shm::kNoDeadline - 1 - asked_ms);
}

}  // namespace larder::upstream
