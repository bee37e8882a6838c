// Reading, counting, storing and removing a range of a sorted set: by rank, by score or by name.
#include "daemon/commands/member_replies.hpp"
#include "daemon/commands/numbers.hpp"

namespace larder::commands {
namespace {

enum class By { kRank, kScore, kName };

// One end of a range, as a place between members.
struct Bound {
  int64_t index = 0;      // by rank
  double score = 0;       // by score
  std::string_view name;  // by name
  int infinity = 0;       // by name: -1 for "-" and 1 for "+"
  bool follows_equals = false;

  // Replies with the error if it returns false.
  bool parse(Call& call, size_t word_index, By by, bool is_upper) {
    const std::string_view word = call[word_index];
    const bool excludes = word.starts_with('(');
    follows_equals = excludes != is_upper;
    if (by == By::kRank) {
      const auto parsed = call.integer(word_index);
      index = parsed.value_or(0);
      return parsed.has_value();
    }
    if (by == By::kScore) {
      const auto parsed = parse_score_bound(word.substr(excludes ? 1 : 0));
      if (!parsed) call.error("min or max is not a float");
      score = parsed.value_or(0);
      return parsed.has_value();
    }
    infinity = excerpt(word, 2) == "+" ? 1 : excerpt(word, 2) == "-" ? -1 : 0;
    if (infinity == 0 && !excludes && !word.starts_with('[')) {
      call.error("min or max not valid string range item");
      return false;
    }
    name = word.substr(1);
    return true;
  }

  // How many members come before it.
  size_t rank_in(const Collection& set, By by) const {
    if (by == By::kScore) return set.rank(shm::order_of_score(score) + (follows_equals ? 1 : 0));
    if (infinity != 0) return infinity < 0 ? 0 : set.size();
    // A binary search by name. rank() would need a score, whereas this is right whenever the names
    // are in order, even if the scores differ.
    size_t low = 0;
    for (size_t high = set.size(); low < high;) {
      const size_t middle = low + (high - low) / 2;
      const int comparison = set.at(middle).name.bytes().compare(name);
      comparison < 0 || (comparison == 0 && follows_equals) ? low = middle + 1 : high = middle;
    }
    return low;
  }
};

struct MemberRange {
  By by;
  Bound lower{};
  Bound upper{};

  // Replies with the error if it returns false.
  bool parse(Call& call, size_t lower_index, size_t upper_index) {
    return lower.parse(call, lower_index, by, /*is_upper=*/false) &&
           upper.parse(call, upper_index, by, /*is_upper=*/true);
  }

  Positions positions_in(const Collection& set) const {
    if (by == By::kRank) return Positions::between(lower.index, upper.index, set.size());
    const size_t first = lower.rank_in(set, by);
    return {first, std::max(upper.rank_in(set, by), first) - first};
  }
};

void count_range(Call& call, By by) {
  MemberRange range{by};
  if (!range.parse(call, 2, 3)) return;
  if (const auto set = read_collection(call, Type::kSortedSet)) {
    call.out.count(range.positions_in(*set).count);
  }
}

void remove_member_range(Call& call, By by) {
  MemberRange range{by};
  if (!range.parse(call, 2, 3)) return;
  Target set(call, Type::kSortedSet);
  if (set.is_refused()) return;
  const auto [first, count] = range.positions_in(*set);
  set.editor().remove_range(first, count);
  if (set.commit_if(count != 0, {'z', call.command.name})) call.out.count(count);
}

// ZRANGE and its kin. The options choose what the command's name has left open.
struct RangeQuery {
  std::optional<By> by{};
  std::optional<Direction> direction{};
  bool stores = false;
  bool with_scores = false;
  int64_t offset = 0;
  int64_t limit = -1;  // negative for none

  size_t key_index() const { return stores ? 2 : 1; }
  bool is_reversed() const { return direction == Direction::kBackward; }

  // Replies with the error if it returns nothing.
  std::optional<MemberRange> parse(Call& call) {
    if (!parse_options(call)) return std::nullopt;
    MemberRange range{by.value_or(By::kRank)};
    if (limit != -1 && range.by == By::kRank) {
      call.error(
          "syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX");
      return std::nullopt;
    }
    if (with_scores && range.by == By::kName) {
      call.error("syntax error, WITHSCORES not supported in combination with BYLEX");
      return std::nullopt;
    }
    size_t lower = key_index() + 1;
    size_t upper = key_index() + 2;
    if (is_reversed() && range.by != By::kRank) std::swap(lower, upper);
    return range.parse(call, lower, upper) ? std::optional(range) : std::nullopt;
  }

  bool parse_options(Call& call) {
    for (size_t i = key_index() + 3; i < call.size(); ++i) {
      if (!stores && call.is(i, "withscores")) {
        with_scores = true;
      } else if (call.is(i, "limit") && i + 2 < call.size()) {
        const auto skipped = call.integer(++i);
        const auto most = skipped ? call.integer(++i) : std::nullopt;
        if (!skipped || !most) return false;
        offset = *skipped;
        limit = *most;
      } else if (!direction && call.is(i, "rev")) {
        direction = Direction::kBackward;
      } else if (!by && (call.is(i, "byscore") || call.is(i, "bylex"))) {
        by = call.is(i, "bylex") ? By::kName : By::kScore;
      } else {
        call.syntax_error();
        return false;
      }
    }
    return true;
  }

  Positions select(const Collection& set, const MemberRange& range) const {
    const auto [first, count] = range.positions_in(set);
    if (range.by == By::kRank) return {is_reversed() ? set.size() - first - count : first, count};
    // As unsigned numbers, a negative offset skips everything and a negative limit takes it all.
    const size_t skipped = std::min<uint64_t>(offset, count);
    const size_t taken = std::min<uint64_t>(limit, count - skipped);
    return {first + (is_reversed() ? count - skipped - taken : skipped), taken};
  }
};

void query_range(Call& call, RangeQuery query) {
  const std::optional<MemberRange> range = query.parse(call);
  if (!range) return;
  const auto set = read_collection(call, Type::kSortedSet, query.key_index());
  if (!set) return;
  const Positions positions = query.select(*set, *range);
  if (!query.stores) {
    return MemberWriter{call.out, Type::kSortedSet, query.with_scores}.write_range(
        *set, positions, query.direction.value_or(Direction::kForward));
  }
  Editor result(call.operations, call.key(), Entry(), Type::kSortedSet);
  result->put_all(*set, positions.first, positions.count);
  store_result(call, result, {'z', "zrangestore"}, std::array{call.key(query.key_index())});
}

template <By kBy, Direction kDirection>
void query_fixed(Call& call) {
  query_range(call, {kBy, kDirection});
}

using enum Command::Flag;

// clang-format off
constexpr Command kRangeCommands[] = {
    {"zrange", -4, [](Call& c) { query_range(c, {}); }, kReads, kOneKey},
    {"zrangestore", -5, [](Call& c) { query_range(c, {.stores = true}); }, kWrites, kTwoKeys},
    {"zrevrange", -4, query_fixed<By::kRank, Direction::kBackward>, kReads, kOneKey},
    {"zrangebyscore", -4, query_fixed<By::kScore, Direction::kForward>, kReads, kOneKey},
    {"zrevrangebyscore", -4, query_fixed<By::kScore, Direction::kBackward>, kReads, kOneKey},
    {"zrangebylex", -4, query_fixed<By::kName, Direction::kForward>, kReads, kOneKey},
    {"zrevrangebylex", -4, query_fixed<By::kName, Direction::kBackward>, kReads, kOneKey},
    {"zcount", 4, [](Call& c) { count_range(c, By::kScore); }, kReads | kQuick, kOneKey},
    {"zlexcount", 4, [](Call& c) { count_range(c, By::kName); }, kReads, kOneKey},
    {"zremrangebyrank", 4, [](Call& c) { remove_member_range(c, By::kRank); },
     kWrites | kOnlyRemoves, kOneKey},
    {"zremrangebyscore", 4, [](Call& c) { remove_member_range(c, By::kScore); },
     kWrites | kOnlyRemoves, kOneKey},
    {"zremrangebylex", 4, [](Call& c) { remove_member_range(c, By::kName); },
     kWrites | kOnlyRemoves, kOneKey},
};
// clang-format on

}  // namespace

Family range_commands() { return kRangeCommands; }

}  // namespace larder::commands
