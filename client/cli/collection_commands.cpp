// The commands for hashes, sets, sorted sets and lists, which go to the daemon as they were typed.
#include <algorithm>

#include "base/text.hpp"
#include "client/cli/command.hpp"
#include "client/cli/reply_output.hpp"

namespace larder::cli {
namespace {

// Which replies count as a miss or an unmet condition. Nil always does, alone or in a list.
enum Miss {
  kOnlyNil,
  kZero,   // zero or less, alone or in a list
  kEmpty,  // an empty list
  kFewer,  // a count below the number of members named
};

struct Row {
  std::string_view name;
  std::string_view syntax;
  std::string_view summary;
  Miss miss = kOnlyNil;
};

constexpr Row kHashRows[] = {
    {"hget", "KEY FIELD", "Print a field's value"},
    {"hmget", "KEY FIELD...", "Print fields' values, one a line"},
    {"hgetall", "KEY", "Print each field, then its value", kEmpty},
    {"hkeys", "KEY", "List the fields", kEmpty},
    {"hvals", "KEY", "List the values", kEmpty},
    {"hexists", "KEY FIELD", "Print 1 if the field is there, else 0", kZero},
    {"hlen", "KEY", "Count the fields"},
    {"hstrlen", "KEY FIELD", "Print the length of a field's value"},
    {"hrandfield", "KEY [COUNT [WITHVALUES]]", "Print random fields", kEmpty},
    {"hscan", "KEY CURSOR [MATCH PATTERN] [COUNT N]", "Print the next cursor, then some fields"},
    {"hset", "KEY FIELD VALUE [FIELD VALUE]...", "Store fields, and count the new ones"},
    {"hmset", "KEY FIELD VALUE [FIELD VALUE]...", "Store fields"},
    {"hsetnx", "KEY FIELD VALUE", "Store a field if it is absent", kZero},
    {"hincrby", "KEY FIELD N", "Add an integer to a field"},
    {"hincrbyfloat", "KEY FIELD N", "Add a number to a field"},
    {"hdel", "KEY FIELD...", "Delete fields, and count them", kFewer},
};

constexpr Row kSetRows[] = {
    {"smembers", "KEY", "List the members", kEmpty},
    {"sismember", "KEY MEMBER", "Print 1 if the member is there, else 0", kZero},
    {"smismember", "KEY MEMBER...", "Print 1 or 0 for each member", kZero},
    {"scard", "KEY", "Count the members"},
    {"srandmember", "KEY [COUNT]", "Print random members", kEmpty},
    {"sscan", "KEY CURSOR [MATCH PATTERN] [COUNT N]", "Print the next cursor, then some members"},
    {"sadd", "KEY MEMBER...", "Add members, and count the new ones"},
    {"srem", "KEY MEMBER...", "Remove members, and count them", kFewer},
    {"spop", "KEY [COUNT]", "Remove random members, and print them", kEmpty},
    {"smove", "SOURCE DESTINATION MEMBER", "Move a member to another set", kZero},
    {"sinter", "KEY...", "List the members that every set has"},
    {"sintercard", "NUMKEYS KEY... [LIMIT N]", "Count the members that every set has"},
    {"sunion", "KEY...", "List the members that any set has"},
    {"sdiff", "KEY...", "List the members that only the first set has"},
    {"sinterstore", "DESTINATION KEY...", "Store what sinter gives"},
    {"sunionstore", "DESTINATION KEY...", "Store what sunion gives"},
    {"sdiffstore", "DESTINATION KEY...", "Store what sdiff gives"},
};

constexpr Row kSortedSetRows[] = {
    {"zscore", "KEY MEMBER", "Print a member's score"},
    {"zmscore", "KEY MEMBER...", "Print members' scores, one a line"},
    {"zrank", "KEY MEMBER", "Print a member's rank, lowest score first"},
    {"zrevrank", "KEY MEMBER", "Print a member's rank, highest score first"},
    {"zcard", "KEY", "Count the members"},
    {"zcount", "KEY MIN MAX", "Count the members in a range of scores"},
    {"zlexcount", "KEY MIN MAX", "Count the members in a range of names"},
    {"zrange", "KEY START STOP [BYSCORE|BYLEX] [REV] [LIMIT OFFSET N] [WITHSCORES]",
     "List a range of members"},
    {"zrevrange", "KEY START STOP [WITHSCORES]", "List a range of ranks, highest first"},
    {"zrangebyscore", "KEY MIN MAX [WITHSCORES] [LIMIT OFFSET N]", "List a range of scores"},
    {"zrevrangebyscore", "KEY MAX MIN [WITHSCORES] [LIMIT OFFSET N]",
     "List a range of scores, highest first"},
    {"zrangebylex", "KEY MIN MAX [LIMIT OFFSET N]", "List a range of names"},
    {"zrevrangebylex", "KEY MAX MIN [LIMIT OFFSET N]", "List a range of names, highest first"},
    {"zrangestore", "DESTINATION KEY START STOP [BYSCORE|BYLEX] [REV] [LIMIT OFFSET N]",
     "Store what zrange gives"},
    {"zrandmember", "KEY [COUNT [WITHSCORES]]", "Print random members", kEmpty},
    {"zscan", "KEY CURSOR [MATCH PATTERN] [COUNT N]", "Print the next cursor, then some members"},
    {"zadd", "KEY [NX|XX] [GT|LT] [CH] [INCR] SCORE MEMBER [SCORE MEMBER]...",
     "Store scores, and count the new members"},
    {"zincrby", "KEY N MEMBER", "Add a number to a score"},
    {"zrem", "KEY MEMBER...", "Remove members, and count them", kFewer},
    {"zremrangebyrank", "KEY START STOP", "Remove a range of ranks"},
    {"zremrangebyscore", "KEY MIN MAX", "Remove a range of scores"},
    {"zremrangebylex", "KEY MIN MAX", "Remove a range of names"},
    {"zpopmin", "KEY [COUNT]", "Remove the lowest members, and print them", kEmpty},
    {"zpopmax", "KEY [COUNT]", "Remove the highest members, and print them", kEmpty},
    {"zmpop", "NUMKEYS KEY... MIN|MAX [COUNT N]", "Pop from the first key that exists"},
    {"zinter", "NUMKEYS KEY... [WEIGHTS N...] [AGGREGATE SUM|MIN|MAX] [WITHSCORES]",
     "List the members that every key has"},
    {"zintercard", "NUMKEYS KEY... [LIMIT N]", "Count the members that every key has"},
    {"zunion", "NUMKEYS KEY... [WEIGHTS N...] [AGGREGATE SUM|MIN|MAX] [WITHSCORES]",
     "List the members that any key has"},
    {"zdiff", "NUMKEYS KEY... [WITHSCORES]", "List the members that only the first key has"},
    {"zinterstore", "DESTINATION NUMKEYS KEY... [WEIGHTS N...] [AGGREGATE SUM|MIN|MAX]",
     "Store what zinter gives"},
    {"zunionstore", "DESTINATION NUMKEYS KEY... [WEIGHTS N...] [AGGREGATE SUM|MIN|MAX]",
     "Store what zunion gives"},
    {"zdiffstore", "DESTINATION NUMKEYS KEY...", "Store what zdiff gives"},
};

constexpr Row kListRows[] = {
    {"lrange", "KEY START STOP", "Print a range of elements; -1 is the last"},
    {"lindex", "KEY INDEX", "Print one element"},
    {"llen", "KEY", "Count the elements"},
    {"lpos", "KEY ELEMENT [RANK N] [COUNT N] [MAXLEN N]", "Print where an element is", kEmpty},
    {"lpush", "KEY ELEMENT...", "Add at the front, and print the length"},
    {"rpush", "KEY ELEMENT...", "Add at the back, and print the length"},
    {"lpushx", "KEY ELEMENT...", "Add at the front of a list that exists", kZero},
    {"rpushx", "KEY ELEMENT...", "Add at the back of a list that exists", kZero},
    {"linsert", "KEY BEFORE|AFTER PIVOT ELEMENT", "Add beside another element", kZero},
    {"lset", "KEY INDEX ELEMENT", "Replace one element"},
    {"lpop", "KEY [COUNT]", "Remove from the front, and print"},
    {"rpop", "KEY [COUNT]", "Remove from the back, and print"},
    {"lmpop", "NUMKEYS KEY... LEFT|RIGHT [COUNT N]", "Pop from the first key that exists"},
    {"lrem", "KEY COUNT ELEMENT", "Remove equal elements, and count them", kZero},
    {"ltrim", "KEY START STOP", "Keep only a range"},
    {"lmove", "SOURCE DESTINATION LEFT|RIGHT LEFT|RIGHT", "Move an element, and print it"},
    {"rpoplpush", "SOURCE DESTINATION", "Move the last element to the front, and print it"},
};

bool is_miss(ReplyView reply, Miss miss, size_t members) {
  const auto is_missing = [&](ReplyView value) {
    return value.is_null() || (miss == kZero && value.integer() <= 0);
  };
  if (reply.type() != LARDER_REPLY_ARRAY)
    return is_missing(reply) || (miss == kFewer && std::cmp_less(reply.integer(), members));
  for (size_t i = 0; i < reply.size(); ++i) {
    if (is_missing(reply[i])) return true;
  }
  return miss == kEmpty && reply.size() == 0;
}

// Only the number of words is checked here, by the syntax. The daemon checks the rest.
Action parse_row(const Row& row, Arguments& args) {
  std::vector<std::string_view> words = {row.name};
  int64_t brackets = 0;
  for (const std::string_view name : split_words(row.syntax)) {
    brackets += std::ranges::count(name, '[');
    if (brackets == 0) words.push_back(args.word(to_lower(name.substr(0, name.find("...")))));
    brackets -= std::ranges::count(name, ']');
  }
  const bool takes_more = row.syntax.find_first_of("[.") != std::string_view::npos;
  while (takes_more && args.more()) words.push_back(args.word("argument"));
  return [words, miss = row.miss](const Context& c) -> Outcome {
    const Answer<Reply> reply = c.client.command(words);
    if (!reply) return outcome_of_command(reply);
    print_reply(c, *reply);
    return is_miss(*reply, miss, words.size() - 2) ? kDeclined : kDone;
  };
}

std::vector<Command> commands_of(std::span<const Row> rows) {
  std::vector<Command> commands;
  for (const Row& row : rows) {
    commands.push_back(with_json({row.name, row.syntax, row.summary,
                                  [&row](Arguments& args) { return parse_row(row, args); }}));
  }
  return commands;
}

}  // namespace

std::vector<Command> hash_commands() { return commands_of(kHashRows); }
std::vector<Command> set_commands() { return commands_of(kSetRows); }
std::vector<Command> sorted_set_commands() { return commands_of(kSortedSetRows); }
std::vector<Command> list_commands() { return commands_of(kListRows); }

}  // namespace larder::cli
