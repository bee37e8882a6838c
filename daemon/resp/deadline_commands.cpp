// The EXPIRE and TTL families.
#include "daemon/resp/call.hpp"

namespace larder::resp {
namespace {

void expire(Call& call, TimeUnit unit) {
  commands::DeadlineCondition wanted;
  for (size_t i = 3; i < call.size(); ++i) {
    bool* option = call.is(i, "nx")   ? &wanted.none
                   : call.is(i, "xx") ? &wanted.some
                   : call.is(i, "gt") ? &wanted.earlier
                   : call.is(i, "lt") ? &wanted.later
                                      : nullptr;
    if (option == nullptr)
      return call.error(fmt::format("Unsupported option {}", excerpt(call[i])));
    *option = true;
  }
  if (wanted.none && (wanted.some || wanted.earlier || wanted.later)) {
    return call.error("NX and XX, GT or LT options at the same time are not compatible");
  }
  if (wanted.earlier && wanted.later) {
    return call.error("GT and LT options at the same time are not compatible");
  }
  const auto amount = call.integer(2);
  if (!amount) return;
  const auto deadline = unit.deadline(*amount, call.keyspace().now());
  if (!deadline) return call.invalid_expire_time();
  call.whether(call.commands.expire_if(call.key(), *deadline, wanted));
}

void report(Call& call, TimeUnit unit) {
  const Reply reply = call.commands.run({.op = Op::kPeek, .key = call.key()});
  if (reply.status == Status::kMiss) return call.out.integer(-2);
  if (reply.deadline == shm::kNoDeadline) return call.out.integer(-1);
  const auto time =
      static_cast<uint64_t>(reply.deadline - (unit.absolute ? 0 : call.keyspace().now()));
  call.count((time + unit.milliseconds / 2) / unit.milliseconds);
}

void persist(Call& call) {
  call.whether(call.commands.run({.op = Op::kPersist, .key = call.key()}));
}

using enum Command::Flag;

constexpr Command kDeadlineCommands[] = {
    {"expire", -3, [](Call& call) { expire(call, kSeconds); }, kWrites, kOneKey},
    {"pexpire", -3, [](Call& call) { expire(call, kMilliseconds); }, kWrites, kOneKey},
    {"expireat", -3, [](Call& call) { expire(call, kUnixSeconds); }, kWrites, kOneKey},
    {"pexpireat", -3, [](Call& call) { expire(call, kUnixMilliseconds); }, kWrites, kOneKey},
    {"persist", 2, persist, kWrites, kOneKey},
    {"ttl", 2, [](Call& call) { report(call, kSeconds); }, kReads, kOneKey},
    {"pttl", 2, [](Call& call) { report(call, kMilliseconds); }, kReads, kOneKey},
    {"expiretime", 2, [](Call& call) { report(call, kUnixSeconds); }, kReads, kOneKey},
    {"pexpiretime", 2, [](Call& call) { report(call, kUnixMilliseconds); }, kReads, kOneKey},
};

}  // namespace

Family deadline_commands() { return kDeadlineCommands; }

}  // namespace larder::resp
