// What hashes, sets, sorted sets and lists have in common: counting members, and finding,
// removing or drawing them.
#include <unordered_set>

#include "daemon/commands/member_replies.hpp"

namespace larder::commands {
namespace {

// The most members that a negative count may draw. Such draws repeat, so the collection's size
// does not bound them.
constexpr int64_t kMaxDraws = 1 << 20;
// Finding a member by its position costs about as much as passing over this many.
constexpr size_t kMembersPerSearch = 32;

void count_members(Call& call, Type type) {
  if (const auto collection = read_collection(call, type)) call.out.count(collection->size());
}

enum class Asked { kPresence, kValue };

// A command that takes several names answers with an array, even for one.
void look_up(Call& call, Type type, Asked asked) {
  const auto collection = read_collection(call, type);
  if (!collection) return;
  if (call.command.arity < 0) call.out.array(call.size() - 2);
  for (const std::string_view name : call.words.subspan(2)) {
    const std::optional<Member> member = collection->find(name);
    if (asked == Asked::kPresence) {
      call.out.integer(member ? 1 : 0);
    } else if (!member) {
      call.out.null();
    } else if (!MemberWriter{call.out, type}.write_value(*member)) {
      return;
    }
  }
}

void remove_members(Call& call, Type type, const store::Event& event) {
  Target target(call, type);
  if (target.is_refused()) return;
  size_t removed = 0;
  for (const std::string_view name : call.words.subspan(2)) removed += target->remove(name);
  if (target.commit_if(removed != 0, event)) call.out.count(removed);
}

// ---- Drawing at random ----

void draw_with_repeats(Call& call, const Collection& collection, int64_t count,
                       const MemberWriter& write) {
  if (count > kMaxDraws) {
    return call.error("a negative count may draw 1,048,576 members; ask for fewer at a time");
  }
  write.begin(count);
  while (count-- > 0 && write(collection.at(call.operations.draw(collection.size())))) {
  }
}

void draw_distinct(Call& call, const Collection& collection, size_t count,
                   const MemberWriter& write) {
  size_t left = collection.size();
  write.begin(std::min(count, left));
  if (count >= left) return for_each_as_redis(collection, write);
  if (count > left / kMembersPerSearch) {
    return collection.for_each([&](const Member& member) {
      return call.operations.draw(left--) >= count || (write(member) && --count != 0);
    });
  }
  for (std::unordered_set<size_t> drawn; drawn.size() < count;) {
    const size_t position = call.operations.draw(left);
    if (drawn.insert(position).second && !write(collection.at(position))) return;
  }
}

// `values_option` is empty if the command has none.
void draw_members(Call& call, Type type, std::string_view values_option) {
  const bool with_values = call.size() > 3;
  if (with_values && values_option.empty()) return call.syntax_error();
  const auto count = call.size() > 2 ? call.negatable_integer(2) : 1;
  if (!count) return;
  if (with_values) {
    if (call.size() > 4 || !call.is(3, values_option)) return call.syntax_error();
    if (std::abs(*count) > INT64_MAX / 2) return call.error("value is out of range");
  }
  const auto collection = read_collection(call, type);
  if (!collection) return;
  const size_t size = collection->size();
  const MemberWriter write{call.out, type, with_values};
  if (call.size() == 2) {
    size == 0 ? call.out.null() : void(write(collection->at(call.operations.draw(size))));
  } else if (*count < 0 && size != 0) {
    draw_with_repeats(call, *collection, -*count, write);
  } else {
    draw_distinct(call, *collection, std::abs(*count), write);
  }
}

using enum Command::Flag;

// ---- Larder's own ----

// WITHDEADLINE gives a key's PEXPIRETIME and another command's reply, both as of one instant.
// Export needs that, and can use neither MULTI nor, on the read-only socket, scripts.
void with_deadline(Call& call) {
  const Words words = call.words.subspan(1);
  const Command* read = call.commands.table().find(words);
  if (!reads_one_collection(read, words)) return call.error(kNoCollectionRead);
  const Entry entry = call.operations.find(call.key(2));
  call.out.array(2);
  call.out.integer(!entry ? -2 : entry.deadline() == shm::kNoDeadline ? -1 : entry.deadline());
  Call inner{call.commands, call.client, *read, words, call.out};
  read->run(inner);
}

// clang-format off
constexpr Command kMemberCommands[] = {
    {"hlen", 2, [](Call& c) { count_members(c, Type::kHash); }, kReads | kQuick, kOneKey,
     Route::kFetchHash},
    {"scard", 2, [](Call& c) { count_members(c, Type::kSet); }, kReads | kQuick, kOneKey,
     Route::kFetchSet},
    {"zcard", 2, [](Call& c) { count_members(c, Type::kSortedSet); }, kReads | kQuick, kOneKey},
    {"llen", 2, [](Call& c) { count_members(c, Type::kList); }, kReads | kQuick, kOneKey},
    {"hget", 3, [](Call& c) { look_up(c, Type::kHash, Asked::kValue); }, kReads | kQuick, kOneKey,
     Route::kFetchHash},
    {"hmget", -3, [](Call& c) { look_up(c, Type::kHash, Asked::kValue); }, kReads, kOneKey,
     Route::kFetchHash},
    {"hexists", 3, [](Call& c) { look_up(c, Type::kHash, Asked::kPresence); },
     kReads | kQuick, kOneKey, Route::kFetchHash},
    {"sismember", 3, [](Call& c) { look_up(c, Type::kSet, Asked::kPresence); },
     kReads | kQuick, kOneKey, Route::kFetchSet},
    {"smismember", -3, [](Call& c) { look_up(c, Type::kSet, Asked::kPresence); }, kReads, kOneKey,
     Route::kFetchSet},
    {"zscore", 3, [](Call& c) { look_up(c, Type::kSortedSet, Asked::kValue); },
     kReads | kQuick, kOneKey},
    {"zmscore", -3, [](Call& c) { look_up(c, Type::kSortedSet, Asked::kValue); }, kReads, kOneKey},
    {"hdel", -3, [](Call& c) { remove_members(c, Type::kHash, {'h', "hdel"}); },
     kWrites | kOnlyRemoves | kQuick, kOneKey},
    {"srem", -3, [](Call& c) { remove_members(c, Type::kSet, {'s', "srem"}); },
     kWrites | kOnlyRemoves | kQuick, kOneKey},
    {"zrem", -3, [](Call& c) { remove_members(c, Type::kSortedSet, {'z', "zrem"}); },
     kWrites | kOnlyRemoves | kQuick, kOneKey},
    {"hrandfield", -2, [](Call& c) { draw_members(c, Type::kHash, "withvalues"); },
     kReads, kOneKey},
    {"srandmember", -2, [](Call& c) { draw_members(c, Type::kSet, {}); }, kReads, kOneKey},
    {"zrandmember", -2, [](Call& c) { draw_members(c, Type::kSortedSet, "withscores"); },
     kReads, kOneKey},
    {"withdeadline", -3, with_deadline, kReads, {2, 2, 1}, Route::kForward},
};
// clang-format on

}  // namespace

Family member_commands() { return kMemberCommands; }

}  // namespace larder::commands
