// The commands that only sets have. Those that combine sets are in combining_commands.cpp.
#include "daemon/commands/member_replies.hpp"

namespace larder::commands {
namespace {

constexpr store::Event kSetAdd{'s', "sadd"};
constexpr store::Event kSetRemove{'s', "srem"};

void sadd(Call& call) {
  Target set(call, Type::kSet);
  if (set.is_refused()) return;
  size_t added = 0;
  for (const std::string_view name : call.words.subspan(2)) {
    added += set->put(name) == Effect::kAdded;
  }
  if (set.commit_if(added != 0, kSetAdd)) call.out.count(added);
}

void smembers(Call& call) {
  if (const auto set = read_collection(call, Type::kSet)) write_set(call.out, *set);
}

void smove(Call& call) {
  call.operations.find(call.key(2));
  Target from(call, Type::kSet, 1);
  if (from.is_refused()) return;
  if (!from.exists()) {
    confirm_destination(call);
    return call.out.integer(0);
  }
  if (call[1] == call[2]) return call.out.integer(from->find(call[3]) ? 1 : 0);
  Target to(call, Type::kSet, 2);
  if (to.is_refused()) return;
  if (!from->remove(call[3])) return call.out.integer(0);
  if (to->find(call[3])) {
    to.leave_unchanged();
    if (from.commit(kSetRemove)) call.out.integer(1);
    return;
  }
  to->put(call[3]);
  if (Target::commit(from, kSetRemove, to, kSetAdd)) call.out.integer(1);
}

using enum Command::Flag;

constexpr Command kSetCommands[] = {
    {"sadd", -3, sadd, kWrites | kQuick, kOneKey},
    {"smembers", 2, smembers, kReads, kOneKey, Route::kFetchSet},
    {"smove", 4, smove, kWrites, kTwoKeys},
};

}  // namespace

Family set_commands() { return kSetCommands; }

}  // namespace larder::commands
