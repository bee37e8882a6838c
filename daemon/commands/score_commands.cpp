// Giving the members of a sorted set their scores, and asking for their ranks.
#include <cmath>

#include "daemon/commands/member_replies.hpp"
#include "daemon/commands/numbers.hpp"

namespace larder::commands {
namespace {

struct ScoreOptions {
  bool increments = false;
  bool only_new = false;
  bool only_present = false;
  bool only_higher = false;
  bool only_lower = false;
  bool counts_changes = false;
  size_t first_pair = 2;

  // Why the command is wrong. Empty if it is not.
  std::string_view parse(const Call& call) {
    for (; first_pair < call.size(); ++first_pair) {
      bool* option = call.is(first_pair, "nx")     ? &only_new
                     : call.is(first_pair, "xx")   ? &only_present
                     : call.is(first_pair, "gt")   ? &only_higher
                     : call.is(first_pair, "lt")   ? &only_lower
                     : call.is(first_pair, "ch")   ? &counts_changes
                     : call.is(first_pair, "incr") ? &increments
                                                   : nullptr;
      if (option == nullptr) break;
      *option = true;
    }
    const size_t words = call.size() - first_pair;
    if (words == 0 || words % 2 != 0) return "syntax error";
    if (only_new && only_present) return "XX and NX options at the same time are not compatible";
    if (int{only_new} + int{only_higher} + int{only_lower} > 1) {
      return "GT, LT, and/or NX options at the same time are not compatible";
    }
    if (increments && words > 2) return "INCR option supports a single increment-element pair";
    return {};
  }

  // What the member's score is to be, which may be NaN. Nothing if it is to be left alone.
  std::optional<double> score_for(const Collection& set, std::string_view name,
                                  double given) const {
    if (!(increments || only_new || only_present || only_higher || only_lower)) return given;
    const std::optional<Member> member = set.find(name);
    if (!member) return only_present ? std::nullopt : std::optional(given);
    const double old = member->score();
    const double score = increments ? old + given : given;
    if (only_new || (only_higher && score <= old) || (only_lower && score >= old))
      return std::nullopt;
    return score;
  }
};

void add_scored(Call& call, ScoreOptions options) {
  if (const std::string_view error = options.parse(call); !error.empty()) return call.error(error);
  // Every score is checked before the key is. Only the first is kept, so that nothing is allocated.
  const std::optional<double> first = parse_score(call[options.first_pair]);
  if (!first) return call.error(kNotFloat);
  for (size_t i = options.first_pair + 2; i < call.size(); i += 2) {
    if (!parse_score(call[i])) return call.error(kNotFloat);
  }
  Target set(call, Type::kSortedSet);
  if (set.is_refused()) return;
  size_t added = 0;
  size_t changed = 0;
  std::optional<double> score;
  for (size_t i = options.first_pair; i < call.size(); i += 2) {
    const double given = i == options.first_pair ? *first : parse_score(call[i]).value();
    if (score = options.score_for(*set, call[i + 1], given); !score) continue;
    if (std::isnan(*score)) return call.error("resulting score is not a number (NaN)");
    const Effect effect = set->put_score(call[i + 1], *score);
    added += effect == Effect::kAdded;
    changed += effect != Effect::kNone;
  }
  if (!set.commit_if(changed != 0, {'z', options.increments ? "zincr" : "zadd"})) return;
  if (!options.increments) return call.out.count(options.counts_changes ? changed : added);
  score ? write_score(call.out, *score) : call.out.null();
}

void rank_member(Call& call, Direction direction) {
  const auto set = read_collection(call, Type::kSortedSet);
  if (!set) return;
  const std::optional<Member> member = set->find(call[2]);
  if (!member) return call.out.null();
  const size_t rank = set->rank(member->number, call[2]);
  call.out.count(direction == Direction::kForward ? rank : set->size() - 1 - rank);
}

using enum Command::Flag;

// clang-format off
constexpr Command kScoreCommands[] = {
    {"zadd", -4, [](Call& c) { add_scored(c, {}); }, kWrites | kQuick, kOneKey},
    {"zincrby", 4, [](Call& c) { add_scored(c, {.increments = true}); }, kWrites | kQuick, kOneKey},
    {"zrank", 3, [](Call& c) { rank_member(c, Direction::kForward); }, kReads | kQuick, kOneKey},
    {"zrevrank", 3, [](Call& c) { rank_member(c, Direction::kBackward); },
     kReads | kQuick, kOneKey},
};
// clang-format on

}  // namespace

Family score_commands() { return kScoreCommands; }

}  // namespace larder::commands
