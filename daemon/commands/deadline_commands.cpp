// The EXPIRE and TTL families.
#include "daemon/commands/call.hpp"

namespace larder::commands {
namespace {

void expire(Call& call, TimeUnit unit) {
  DeadlineCondition wanted;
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
  call.whether(call.operations.expire_if(call.key(), *deadline, wanted));
}

void report(Call& call, TimeUnit unit) {
  const Reply reply = call.operations.run({.op = Op::kPeek, .key = call.key()});
  if (reply.status == Status::kMiss) return call.out.integer(-2);
  if (reply.deadline == shm::kNoDeadline) return call.out.integer(-1);
  const auto time =
      static_cast<uint64_t>(reply.deadline - (unit.absolute ? 0 : call.keyspace().now()));
  call.out.count((time + unit.milliseconds / 2) / unit.milliseconds);
}

void persist(Call& call) {
  call.whether(call.operations.run({.op = Op::kPersist, .key = call.key()}));
}

using enum Command::Flag;

// clang-format off
constexpr Command kDeadlineCommands[] = {
    {"expire", -3, [](Call& c) { expire(c, kSeconds); }, kWrites | kQuick, kOneKey},
    {"pexpire", -3, [](Call& c) { expire(c, kMilliseconds); }, kWrites | kQuick, kOneKey},
    {"expireat", -3, [](Call& c) { expire(c, kUnixSeconds); }, kWrites | kQuick, kOneKey},
    {"pexpireat", -3, [](Call& c) { expire(c, kUnixMilliseconds); }, kWrites | kQuick, kOneKey},
    {"persist", 2, persist, kWrites | kQuick, kOneKey},
    {"ttl", 2, [](Call& c) { report(c, kSeconds); }, kReads | kQuick, kOneKey,
     Route::kCopyOrForward},
    {"pttl", 2, [](Call& c) { report(c, kMilliseconds); }, kReads | kQuick, kOneKey,
     Route::kCopyOrForward},
    // These two are forwarded, since a copy's deadline is too early by the time
    // that its fetch took.
    {"expiretime", 2, [](Call& c) { report(c, kUnixSeconds); }, kReads | kQuick, kOneKey,
     Route::kForward},
    {"pexpiretime", 2, [](Call& c) { report(c, kUnixMilliseconds); }, kReads | kQuick, kOneKey,
     Route::kForward},
};
// clang-format on

}  // namespace

Family deadline_commands() { return kDeadlineCommands; }

}  // namespace larder::commands
