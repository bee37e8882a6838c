// The commands that only lists have. Those that pop are in pop_commands.cpp.
#include "daemon/commands/member_replies.hpp"

namespace larder::commands {
namespace {

// The position that an index stands for, if the list has it.
std::optional<size_t> position_of(int64_t index, size_t size) {
  if (index < 0) index += static_cast<int64_t>(size);
  return index >= 0 && std::cmp_less(index, size) ? std::optional<size_t>(index) : std::nullopt;
}

// Calls found(position, member) for each element that equals `wanted`, while that returns true.
template <class Found>
void search_list(const Collection& list, std::string_view wanted, Direction direction,
                 uint64_t most_compared, Found found) {
  const auto [first, count] = Positions::at_end(direction, most_compared, list.size());
  size_t passed = 0;
  list.for_each(first, count, direction, [&](const Member& member) {
    const size_t position = direction == Direction::kForward ? passed : list.size() - 1 - passed;
    ++passed;
    return !member.value.equals(wanted) || found(position, member);
  });
}

template <bool kAtFront, bool kOnlyIfPresent>
void push(Call& call) {
  Target list(call, Type::kList);
  if (list.is_refused()) return;
  if (kOnlyIfPresent && !list.exists()) return call.out.integer(0);
  for (const std::string_view element : call.words.subspan(2)) {
    list->insert_at(kAtFront ? 0 : list->size(), element);
  }
  const size_t size = list->size();
  if (list.commit({'l', kAtFront ? "lpush" : "rpush"})) call.out.count(size);
}

void linsert(Call& call) {
  const bool after = call.is(2, "after");
  if (!after && !call.is(2, "before")) return call.syntax_error();
  Target list(call, Type::kList);
  if (list.is_refused()) return;
  if (!list.exists()) return call.out.integer(0);
  std::optional<size_t> pivot;
  search_list(*list, call[3], Direction::kForward, UINT64_MAX, [&](size_t position, const Member&) {
    pivot = position;
    return false;
  });
  if (!pivot) return call.out.integer(-1);
  list->insert_at(*pivot + (after ? 1 : 0), call[4]);
  const size_t size = list->size();
  if (list.commit({'l', "linsert"})) call.out.count(size);
}

void lindex(Call& call) {
  const auto list = read_collection(call, Type::kList);
  if (!list) return;
  if (list->size() == 0) return call.out.null();
  const auto index = call.integer(2);
  if (!index) return;
  const auto position = position_of(*index, list->size());
  position ? call.out.bulk(list->at(*position).value.bytes()) : call.out.null();
}

void lset(Call& call) {
  Target list(call, Type::kList);
  if (list.is_refused()) return;
  if (!list.exists()) return call.error("no such key");
  const auto index = call.integer(2);
  if (!index) return;
  const auto position = position_of(*index, list->size());
  if (!position) return call.error("index out of range");
  list->replace_at(*position, call[3]);
  if (list.commit({'l', "lset"})) call.out.ok();
}

void lrange(Call& call) {
  const auto start = call.integer(2);
  const auto stop = start ? call.integer(3) : std::nullopt;
  if (!start || !stop) return;
  if (const auto list = read_collection(call, Type::kList)) {
    MemberWriter{call.out, Type::kList}.write_range(
        *list, Positions::between(*start, *stop, list->size()), Direction::kForward);
  }
}

void ltrim(Call& call) {
  const auto start = call.integer(2);
  const auto stop = start ? call.integer(3) : std::nullopt;
  if (!start || !stop) return;
  Target list(call, Type::kList);
  if (list.is_refused()) return;
  const auto [first, count] = Positions::between(*start, *stop, list->size());
  list.editor().keep_range(first, count);
  if (list.commit_if(list.exists(), {'l', "ltrim"})) call.out.ok();
}

void lrem(Call& call) {
  const auto count = call.integer(2);
  if (!count) return;
  Target list(call, Type::kList);
  if (list.is_refused()) return;
  const uint64_t most = *count < 0 ? -static_cast<uint64_t>(*count) : *count;
  std::vector<uint64_t> numbers;
  search_list(*list, call[3], *count < 0 ? Direction::kBackward : Direction::kForward, UINT64_MAX,
              [&](size_t, const Member& member) {
                numbers.push_back(member.number);
                // Also stop once there are so many removals that the commit is sure to be refused.
                return numbers.size() != most &&
                       numbers.size() * sizeof numbers[0] < store::Revision::kMaxEditBytes;
              });
  for (const uint64_t number : numbers) {
    if (list->fault() != store::Revision::Fault::kNone) break;
    list->apply({.number = number, .removes = true});
  }
  if (list.commit_if(!numbers.empty(), {'l', "lrem"})) call.out.count(numbers.size());
}

struct SearchOptions {
  int64_t rank = 1;
  std::optional<int64_t> count;  // 0 for all
  int64_t most_compared = 0;     // likewise

  // Replies with the error if it returns false.
  bool parse(Call& call) {
    for (size_t i = 3; i < call.size(); i += 2) {
      const bool has_argument = i + 1 < call.size();
      std::optional<int64_t> value;
      if (has_argument && call.is(i, "rank")) {
        rank = (value = call.negatable_integer(i + 1)).value_or(1);
      } else if (has_argument && call.is(i, "count")) {
        count = value = call.at_least(0, i + 1, "COUNT can't be negative");
      } else if (has_argument && call.is(i, "maxlen")) {
        most_compared = (value = call.at_least(0, i + 1, "MAXLEN can't be negative")).value_or(0);
      } else {
        call.syntax_error();
      }
      if (rank == 0) {
        call.error(
            "RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use "
            "negative to start from the end of the list");
      }
      if (!value || rank == 0) return false;
    }
    return true;
  }
};

void lpos(Call& call) {
  SearchOptions options;
  if (!options.parse(call)) return;
  const auto list = read_collection(call, Type::kList);
  if (!list) return;
  int64_t to_skip = std::abs(options.rank) - 1;
  std::vector<uint32_t> positions;
  search_list(*list, call[2], options.rank < 0 ? Direction::kBackward : Direction::kForward,
              options.most_compared != 0 ? options.most_compared : UINT64_MAX,
              [&](size_t position, const Member&) {
                if (to_skip-- > 0) return true;
                positions.push_back(position);
                // Stop when the reply is sure to be too large: a position takes at least as many
                // bytes there as it does in this vector.
                return std::ssize(positions) != options.count.value_or(1) &&
                       call.out.has_room(positions.size() * sizeof positions[0]);
              });
  if (options.count) {
    call.out.array(positions.size());
  } else if (positions.empty()) {
    call.out.null();
  }
  for (size_t i = 0; i < positions.size() && call.out.has_room(0); ++i)
    call.out.count(positions[i]);
}

using enum Command::Flag;

constexpr Command kListCommands[] = {
    {"lpush", -3, push</*kAtFront=*/true, /*kOnlyIfPresent=*/false>, kWrites | kQuick, kOneKey},
    {"rpush", -3, push</*kAtFront=*/false, /*kOnlyIfPresent=*/false>, kWrites | kQuick, kOneKey},
    {"lpushx", -3, push</*kAtFront=*/true, /*kOnlyIfPresent=*/true>, kWrites | kQuick, kOneKey},
    {"rpushx", -3, push</*kAtFront=*/false, /*kOnlyIfPresent=*/true>, kWrites | kQuick, kOneKey},
    {"linsert", 5, linsert, kWrites, kOneKey},
    {"lindex", 3, lindex, kReads | kQuick, kOneKey},
    {"lset", 4, lset, kWrites | kQuick, kOneKey},
    {"lrange", 4, lrange, kReads, kOneKey},
    {"ltrim", 4, ltrim, kWrites | kOnlyRemoves, kOneKey},
    {"lrem", 4, lrem, kWrites | kOnlyRemoves, kOneKey},
    {"lpos", -3, lpos, kReads, kOneKey},
};

}  // namespace

Family list_commands() { return kListCommands; }

}  // namespace larder::commands
