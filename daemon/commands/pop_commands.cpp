// The commands that take members out of a list, a sorted set or a set, and reply with them.
#include "daemon/commands/member_replies.hpp"

namespace larder::commands {
namespace {

// One end of a list or of a sorted set.
struct End {
  Type type;
  Direction direction;  // from that end inward
  std::string_view word;
  store::Event popped;
  std::string_view pushed{};
};
using Ends = std::array<End, 2>;

constexpr End kLeft{Type::kList, Direction::kForward, "left", {'l', "lpop"}, "lpush"};
constexpr End kRight{Type::kList, Direction::kBackward, "right", {'l', "rpop"}, "rpush"};
constexpr End kLowest{Type::kSortedSet, Direction::kForward, "min", {'z', "zpopmin"}};
constexpr End kHighest{Type::kSortedSet, Direction::kBackward, "max", {'z', "zpopmax"}};

// This and the next two reply with the error if they return nothing.
std::optional<End> end_named(Call& call, size_t index, const Ends& ends) {
  for (const End& end : ends) {
    if (call.is(index, end.word)) return end;
  }
  call.syntax_error();
  return std::nullopt;
}

std::optional<int64_t> pop_count(Call& call) {
  return call.size() > 2 ? call.at_least(0, 2, "value is out of range, must be positive") : 1;
}

std::optional<MemberCopies> pop_from(Call& call, Target& target, const End& end, int64_t most) {
  const auto [first, count] = Positions::at_end(end.direction, most, target->size());
  MemberCopies popped;
  const Collection::Visit copy = [&](const Member& member) { return popped.add(member); };
  if (count == 1) {
    target->remove_at(first, copy);
  } else {
    target->for_each(first, count, end.direction, copy);
    if (!popped.fit_in_reply(call)) return std::nullopt;
    target.editor().remove_range(first, count);
  }
  if (!target.commit_if(count != 0, end.popped)) return std::nullopt;
  return popped;
}

void pop_elements(Call& call, const End& end) {
  if (call.size() > 3) return call.arity_error();
  const bool has_count = call.size() == 3;
  const auto count = pop_count(call);
  if (!count) return;
  Target list(call, Type::kList);
  if (list.is_refused()) return;
  if (!list.exists()) return has_count ? call.out.null_array() : call.out.null();
  const auto popped = pop_from(call, list, end, *count);
  if (!popped) return;
  const MemberWriter write{call.out, Type::kList};
  if (has_count) write.begin(popped->size());
  popped->for_each(std::cref(write));
}

void pop_scored(Call& call, const End& end) {
  if (call.size() > 3) return call.syntax_error();
  const auto count = pop_count(call);
  if (!count) return;
  Target set(call, Type::kSortedSet);
  if (set.is_refused()) return;
  const auto popped = pop_from(call, set, end, *count);
  if (!popped) return;
  const MemberWriter write{call.out, Type::kSortedSet, /*with_values=*/true};
  // Without a count, the one pair is the whole reply.
  const bool has_count = call.size() == 3;
  has_count ? write.begin(popped->size()) : call.out.array(2 * popped->size());
  popped->for_each([&](const Member& member) {
    return has_count ? write(member) : write.write_unpaired(member);
  });
}

// LMPOP and ZMPOP.
void pop_first_present(Call& call, const Ends& ends) {
  const auto keys = call.at_least(1, 1, kNoKeysCounted);
  if (!keys) return;
  if (*keys > std::ssize(call.words) - 3) return call.syntax_error();
  const size_t end_index = 2 + *keys;
  const auto end = end_named(call, end_index, ends);
  if (!end) return;
  std::optional<int64_t> count;
  for (size_t i = end_index + 1; i < call.size(); i += 2) {
    if (count || !call.is(i, "count") || i + 1 == call.size()) return call.syntax_error();
    if (count = call.at_least(1, i + 1, "count should be greater than 0"); !count) return;
  }
  for (size_t i = 2; i < end_index; ++i) {
    Target target(call, end->type, i);
    if (target.is_refused()) return;
    if (!target.exists()) continue;
    const auto popped = pop_from(call, target, *end, count.value_or(1));
    if (!popped) return;
    const MemberWriter writer{call.out, end->type, end->type == Type::kSortedSet};
    call.out.array(2);
    call.out.bulk(call[i]);
    call.out.array(popped->size());
    return popped->for_each([&](const Member& member) {
      if (writer.with_values) call.out.array(2);  // in RESP2 too
      return writer.write_unpaired(member);
    });
  }
  call.out.null_array();
}

void move_element(Call& call, const End& from_end, const End& to_end) {
  call.operations.find(call.key(2));
  Target from(call, Type::kList, 1);
  if (from.is_refused()) return;
  if (!from.exists()) {
    confirm_destination(call);
    return call.out.null();
  }
  std::optional<Target> other;
  Target& to = call[1] == call[2] ? from : other.emplace(call, Type::kList, 2);
  if (to.is_refused()) return;
  const size_t position = Positions::at_end(from_end.direction, 1, from->size()).first;
  const std::string element(from->at(position).value.bytes());
  from->remove_range(position, 1);
  to->insert_at(to_end.direction == Direction::kForward ? 0 : to->size(), element);
  // Redis announces the push first.
  if (other ? Target::commit(to, {'l', to_end.pushed}, from, from_end.popped)
            : from.commit({'l', to_end.pushed, from_end.popped.name})) {
    call.out.bulk(element);
  }
}

void lmove(Call& call) {
  const auto from = end_named(call, 3, {kLeft, kRight});
  const auto to = from ? end_named(call, 4, {kLeft, kRight}) : std::nullopt;
  if (from && to) move_element(call, *from, *to);
}

void spop(Call& call) {
  if (call.size() > 3) return call.syntax_error();
  const auto count = pop_count(call);
  if (!count) return;
  Target set(call, Type::kSet);
  if (set.is_refused()) return;
  MemberCopies popped;
  if (std::cmp_greater_equal(*count, set->size())) {
    for_each_as_redis(*set, [&](const Member& member) { return popped.add(member); });
    if (!popped.fit_in_reply(call)) return;
    set.editor().remove_range(0, set->size());
  }
  while (std::cmp_less(popped.size(), *count) && set->size() != 0) {
    const Member member = set->at(call.operations.draw(set->size()));
    popped.add(member);
    if (!popped.fit_in_reply(call)) return;
    set->remove(member.name.bytes());
  }
  if (!set.commit_if(popped.size() != 0, {'s', "spop"})) return;
  if (call.size() == 3) {
    call.out.set(popped.size());
  } else if (popped.size() == 0) {
    call.out.null();
  }
  popped.for_each(MemberWriter{call.out, Type::kSet});
}

using enum Command::Flag;
constexpr uint16_t kPops = kWrites | kOnlyRemoves;

// clang-format off
constexpr Command kPopCommands[] = {
    {"lpop", -2, [](Call& c) { pop_elements(c, kLeft); }, kPops, kOneKey},
    {"rpop", -2, [](Call& c) { pop_elements(c, kRight); }, kPops, kOneKey},
    {"zpopmin", -2, [](Call& c) { pop_scored(c, kLowest); }, kPops, kOneKey},
    {"zpopmax", -2, [](Call& c) { pop_scored(c, kHighest); }, kPops, kOneKey},
    {"lmpop", -4, [](Call& c) { pop_first_present(c, {kLeft, kRight}); }, kPops, kKeysAfterCount},
    {"zmpop", -4, [](Call& c) { pop_first_present(c, {kLowest, kHighest}); },
     kPops, kKeysAfterCount},
    {"spop", -2, spop, kPops, kOneKey},
    {"lmove", 5, lmove, kWrites, kTwoKeys},
    {"rpoplpush", 3, [](Call& c) { move_element(c, kRight, kLeft); }, kWrites, kTwoKeys},
};
// clang-format on

}  // namespace

Family pop_commands() { return kPopCommands; }

}  // namespace larder::commands
