// The commands that only hashes have.
#include <fmt/format.h>

#include <cmath>

#include "daemon/commands/member_replies.hpp"
#include "daemon/commands/numbers.hpp"

namespace larder::commands {
namespace {

constexpr store::Event kHashSet{'h', "hset"};

// How many fields are new. Nothing if the command is not to reply.
std::optional<size_t> set_fields(Call& call) {
  if (call.size() % 2 != 0) {
    call.arity_error();
    return std::nullopt;
  }
  Target hash(call, Type::kHash);
  if (hash.is_refused()) return std::nullopt;
  size_t added = 0;
  for (size_t i = 2; i < call.size(); i += 2) {
    added += hash->put(call[i], call[i + 1]) == Effect::kAdded;
  }
  return hash.commit(kHashSet) ? std::optional(added) : std::nullopt;
}

void hset(Call& call) {
  if (const auto added = set_fields(call)) call.out.count(*added);
}

void hmset(Call& call) {
  if (set_fields(call)) call.out.ok();
}

void hsetnx(Call& call) {
  Target hash(call, Type::kHash);
  if (hash.is_refused()) return;
  if (hash->find(call[2])) return call.out.integer(0);
  hash->put(call[2], call[3]);
  if (hash.commit(kHashSet)) call.out.integer(1);
}

// An absent field counts as zero. A value that is too long for a number is not even copied.
template <class Number>
std::optional<Number> number_in(const Collection& hash, std::string_view field,
                                std::optional<Number> parse(std::string_view)) {
  const std::optional<Member> member = hash.find(field);
  if (!member) return 0;
  return member->value.size() < kMaxFloatSize ? parse(member->value.bytes()) : std::nullopt;
}

void hincrby(Call& call) {
  const auto step = call.integer(3);
  if (!step) return;
  Target hash(call, Type::kHash);
  if (hash.is_refused()) return;
  const auto old = number_in(*hash, call[2], parse_integer);
  if (!old) return call.error("hash value is not an integer");
  int64_t sum = 0;
  if (__builtin_add_overflow(*old, *step, &sum)) {
    return call.error("increment or decrement would overflow");
  }
  const fmt::format_int text(sum);
  hash->put(call[2], {text.data(), text.size()});
  if (hash.commit({'h', "hincrby"})) call.out.integer(sum);
}

void hincrbyfloat(Call& call) {
  const auto step = parse_float(call[3]);
  if (!step) return call.error(kNotFloat);
  if (!std::isfinite(*step)) return call.error("value is NaN or Infinity");
  Target hash(call, Type::kHash);
  if (hash.is_refused()) return;
  const auto old = number_in(*hash, call[2], parse_float);
  if (!old) return call.error("hash value is not a float");
  if (!std::isfinite(*old + *step)) return call.error(kNotFinite);
  const std::string sum = format_float(*old + *step);
  hash->put(call[2], sum);
  if (hash.commit({'h', "hincrbyfloat"})) call.out.bulk(sum);
}

void hstrlen(Call& call) {
  if (const auto hash = read_collection(call, Type::kHash)) {
    const std::optional<Member> member = hash->find(call[2]);
    call.out.count(member ? member->value.size() : 0);
  }
}

void hgetall(Call& call) {
  const auto hash = read_collection(call, Type::kHash);
  if (!hash) return;
  const MemberWriter writer{call.out, Type::kHash, /*with_values=*/true};
  call.out.map(hash->size());
  hash->for_each([&](const Member& member) { return writer.write_unpaired(member); });
}

void hkeys(Call& call) {
  if (const auto hash = read_collection(call, Type::kHash)) {
    MemberWriter{call.out, Type::kHash}.write_range(*hash, {0, hash->size()}, Direction::kForward);
  }
}

void hvals(Call& call) {
  const auto hash = read_collection(call, Type::kHash);
  if (!hash) return;
  const MemberWriter writer{call.out, Type::kHash};
  writer.begin(hash->size());
  hash->for_each([&](const Member& member) { return writer.write_value(member); });
}

using enum Command::Flag;

constexpr Command kHashCommands[] = {
    {"hset", -4, hset, kWrites | kQuick, kOneKey},
    {"hmset", -4, hmset, kWrites | kQuick, kOneKey},
    {"hsetnx", 4, hsetnx, kWrites | kQuick, kOneKey},
    {"hincrby", 4, hincrby, kWrites | kQuick, kOneKey},
    {"hincrbyfloat", 4, hincrbyfloat, kWrites, kOneKey},
    {"hstrlen", 3, hstrlen, kReads | kQuick, kOneKey, Route::kFetchHash},
    {"hgetall", 2, hgetall, kReads, kOneKey, Route::kFetchHash},
    {"hkeys", 2, hkeys, kReads, kOneKey, Route::kFetchHash},
    {"hvals", 2, hvals, kReads, kOneKey, Route::kFetchHash},
};

}  // namespace

Family hash_commands() { return kHashCommands; }

}  // namespace larder::commands
