// SUNION, ZINTERSTORE and the other commands that combine sets or sorted sets.
#include "daemon/commands/combination.hpp"
#include "daemon/commands/member_replies.hpp"
#include "daemon/commands/numbers.hpp"

namespace larder::commands {
namespace {

using Operator = Combination::Operator;

enum class Outcome { kMembers, kStored, kCount };

// One such command. Each function that returns false has replied with the error.
struct Combining {
  Call& call;
  Type type;  // of the result
  Operator how;
  Outcome outcome;
  std::vector<store::Key> source_keys{};
  Combination combination{};
  bool with_scores = false;
  int64_t limit = 0;

  size_t first_argument() const { return outcome == Outcome::kStored ? 2 : 1; }

  bool read_sources(size_t first, size_t count) {
    Operations& operations = call.operations;
    for (size_t i = first; i < first + count; ++i) {
      const Entry entry = operations.access(source_keys.emplace_back(call.key(i)));
      if (entry && entry.type() != type && entry.type() != Type::kSet) {
        call.out.error(kWrongType);
        return false;
      }
    }
    // Open the collections only after every key has been found once: finding a key may delete it as
    // expired, which invalidates the other entries.
    combination.sources.reserve(count);
    for (const store::Key& key : source_keys) {
      combination.sources.push_back({operations.collection_of(operations.find(key))});
    }
    return true;
  }

  bool parse_options(size_t index) {
    const bool has_scores = how != Operator::kDifference && outcome != Outcome::kCount;
    while (index < call.size()) {
      const size_t option = index++;
      const size_t left = call.size() - index;
      if (has_scores && left >= combination.sources.size() && call.is(option, "weights")) {
        for (Combination::Source& source : combination.sources) {
          const std::optional<double> weight = parse_score(call[index++]);
          if (!weight) return refuse("weight value is not a float");
          source.weight = *weight;
        }
      } else if (has_scores && left != 0 && call.is(option, "aggregate")) {
        if (!parse_aggregate(index++)) return false;
      } else if (outcome == Outcome::kMembers && call.is(option, "withscores")) {
        with_scores = true;
      } else if (outcome == Outcome::kCount && left != 0 && call.is(option, "limit")) {
        const auto most = call.at_least(0, index++, "LIMIT can't be negative");
        if (!most) return false;
        limit = *most;
      } else {
        return refuse("syntax error");
      }
    }
    return true;
  }

  bool parse_aggregate(size_t index) {
    using enum Combination::Aggregate;
    combination.aggregate = call.is(index, "min") ? kMin : call.is(index, "max") ? kMax : kSum;
    return combination.aggregate != kSum || call.is(index, "sum") || refuse("syntax error");
  }

  bool refuse(std::string_view error) {
    call.error(error);
    return false;
  }

  bool is_complete() {
    return !combination.has_too_many_steps() ||
           refuse("one command may look at 50,000,000 members; combine fewer keys at a time");
  }

  void finish() {
    if (outcome == Outcome::kCount) {
      const size_t count = combination.count_common(limit);
      if (is_complete()) call.out.count(count);
      return;
    }
    // A result that is only for the reply is built in the same way, and never committed.
    Editor result(call.operations, call.key(), Entry(), type);
    combination.build(how, *result);
    if (!is_complete()) return;
    if (outcome == Outcome::kStored) {
      store_result(call, result, {type == Type::kSet ? 's' : 'z', call.command.name}, source_keys);
    } else if (result->fault() != store::Revision::Fault::kNone) {
      call.error("the result is larger than 200 MiB; combine fewer keys at a time");
    } else if (type == Type::kSet) {
      write_set(call.out, *result);
    } else {
      MemberWriter{call.out, type, with_scores}.write_range(*result, {0, result->size()},
                                                            Direction::kForward);
    }
  }
};

void combine_sets(Call& call, Operator how, Outcome outcome) {
  Combining command{call, Type::kSet, how, outcome};
  const size_t first = command.first_argument();
  if (command.read_sources(first, call.size() - first)) command.finish();
}

void sintercard(Call& call) {
  const auto keys = call.at_least(1, 1, kNoKeysCounted);
  if (!keys) return;
  if (*keys > std::ssize(call.words) - 2) {
    return call.error("Number of keys can't be greater than number of args");
  }
  Combining command{call, Type::kSet, Operator::kIntersection, Outcome::kCount};
  if (command.parse_options(2 + *keys) && command.read_sources(2, *keys)) command.finish();
}

void combine_scored(Call& call, Operator how, Outcome outcome) {
  Combining command{call, Type::kSortedSet, how, outcome};
  const size_t first = command.first_argument() + 1;
  const auto keys = call.integer(first - 1);
  if (!keys) return;
  if (*keys < 1) {
    return call.error(
        fmt::format("at least 1 input key is needed for '{}' command", call.command.name));
  }
  if (std::cmp_greater(*keys, call.size() - first)) return call.syntax_error();
  if (command.read_sources(first, *keys) && command.parse_options(first + *keys)) command.finish();
}

template <Operator kHow, Outcome kOutcome>
void of_sets(Call& call) {
  combine_sets(call, kHow, kOutcome);
}

template <Operator kHow, Outcome kOutcome>
void of_scored(Call& call) {
  combine_scored(call, kHow, kOutcome);
}

using enum Command::Flag;
using enum Combination::Operator;
constexpr Command::Keys kTargetThenCounted{1, 1, 1, /*counted_by=*/2};

constexpr Command kCombiningCommands[] = {
    {"sunion", -2, of_sets<kUnion, Outcome::kMembers>, kReads, kAllKeys},
    {"sinter", -2, of_sets<kIntersection, Outcome::kMembers>, kReads, kAllKeys},
    {"sdiff", -2, of_sets<kDifference, Outcome::kMembers>, kReads, kAllKeys},
    {"sunionstore", -3, of_sets<kUnion, Outcome::kStored>, kWrites, kAllKeys},
    {"sinterstore", -3, of_sets<kIntersection, Outcome::kStored>, kWrites, kAllKeys},
    {"sdiffstore", -3, of_sets<kDifference, Outcome::kStored>, kWrites, kAllKeys},
    {"sintercard", -3, sintercard, kReads, kKeysAfterCount},
    {"zunion", -3, of_scored<kUnion, Outcome::kMembers>, kReads, kKeysAfterCount},
    {"zinter", -3, of_scored<kIntersection, Outcome::kMembers>, kReads, kKeysAfterCount},
    {"zdiff", -3, of_scored<kDifference, Outcome::kMembers>, kReads, kKeysAfterCount},
    {"zunionstore", -4, of_scored<kUnion, Outcome::kStored>, kWrites, kTargetThenCounted},
    {"zinterstore", -4, of_scored<kIntersection, Outcome::kStored>, kWrites, kTargetThenCounted},
    {"zdiffstore", -4, of_scored<kDifference, Outcome::kStored>, kWrites, kTargetThenCounted},
    {"zintercard", -3, of_scored<kIntersection, Outcome::kCount>, kReads, kKeysAfterCount},
};

}  // namespace

Family combining_commands() { return kCombiningCommands; }

}  // namespace larder::commands
