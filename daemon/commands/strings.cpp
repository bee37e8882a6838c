// The commands that read or write a value.
#include <fmt/format.h>

#include <cstring>
#include <unordered_map>

#include "base/text.hpp"
#include "daemon/commands/commands.hpp"

namespace larder::commands {
namespace {

using store::Cause;
using store::Change;
using store::Slot;

constexpr size_t kMaxIntegerSize = 20;

std::optional<Reply> too_small(const Request& request, const shm::ItemView& item) {
  const auto size = static_cast<int64_t>(item.value_size());
  if (size <= request.amount) return std::nullopt;
  return Reply{.status = Status::kBufferTooSmall, .integer = size, .deadline = item.deadline()};
}

// A commit may not both put and remove a key, so only each key's last change is kept.
void keep_last_changes(std::vector<Change>& batch) {
  std::unordered_map<std::string_view, const Change*> last;
  for (const Change& change : batch) last[change.key.bytes] = &change;
  std::vector<Change> kept;
  for (const Change& change : batch) {
    if (last[change.key.bytes] == &change) kept.push_back(change);
  }
  batch = std::move(kept);
}

}  // namespace

Reply Commands::get(const Request& request) {
  const Slot slot = find_for_read(request.key);
  if (!slot) return {.status = Status::kMiss};
  const shm::ItemView item = keyspace_.view(slot);
  if (request.op == Op::kPeek) return {.deadline = item.deadline()};
  if (const auto refusal = too_small(request, item)) return *refusal;
  touch(slot);
  const auto value = item.chained() ? copy_value(request.key, item) : item.value(data_);
  return value ? Reply{.deadline = item.deadline(), .data = *value} : unfinished();
}

Reply Commands::set(const Request& request) {
  auto deadline = deadline_of(request.time, request.flags);
  if (!deadline) return invalid_time();
  Cause cause = Cause::kSet;
  if ((request.flags & (shm::kIfAbsent | shm::kIfPresent | shm::kIfEqual | shm::kKeepTtl)) != 0) {
    const Slot slot = keyspace_.find(request.key);
    const std::optional<bool> allowed =
        !slot ? (request.flags & (shm::kIfPresent | shm::kIfEqual)) == 0
        : (request.flags & shm::kIfAbsent) != 0 ? false
                                                : meets_if_equal(request, slot);
    if (!allowed.has_value()) return unfinished();
    if (!*allowed) {
      if (slot) keyspace_.touch(slot);
      // It was meant for the cached value, and one may be on its way.
      if (!slot) leases_.cancel(request.key);
      return {.status = Status::kConditionFailed};
    }
    if (slot && (request.flags & shm::kKeepTtl) != 0) {
      deadline = keyspace_.view(slot).deadline();
      cause = Cause::kSetValue;
    }
  }
  Change change = put(request.key, request.value, *deadline, cause);
  return commit({&change, 1});
}

Reply Commands::set_many(const Request& request) {
  batch_.clear();
  bool has_removal = false;
  bool times_hold = true;
  const bool whole = for_each_write(request.value, [&](auto key, auto value, int64_t time) {
    const auto deadline = deadline_of(time, request.flags);
    times_hold &= deadline.has_value();
    batch_.push_back(
        put(keyspace_.key(request.key.database, key), value, deadline.value_or(0), Cause::kSet));
    has_removal |= batch_.back().kind == Change::kRemove;
  });
  if (!whole) return failure(Status::kInvalidArgument, kMalformedBatch);
  if (!times_hold) return invalid_time();
  if (has_removal) keep_last_changes(batch_);
  return commit(batch_);
}

Reply Commands::set_pairs(int database, std::span<const std::string_view> pairs,
                          bool if_all_absent) {
  batch_.clear();
  for (; !pairs.empty(); pairs = pairs.subspan(2)) {
    const store::Key key = keyspace_.key(database, pairs[0]);
    if (if_all_absent && keyspace_.find(key)) return {.status = Status::kConditionFailed};
    batch_.push_back(put(key, pairs[1], shm::kNoDeadline, Cause::kSet));
  }
  return commit(batch_);
}

Reply Commands::get_and_change(const Request& request) {
  const auto deadline = request.op == Op::kGetDelete ? std::optional<int64_t>(0)
                                                     : deadline_of(request.time, request.flags);
  if (!deadline) return invalid_time();
  const Slot slot = find_for_read(request.key);
  if (!slot) return miss_with_deadline(request.key, *deadline);
  if (const auto refusal = too_small(request, keyspace_.view(slot))) return *refusal;
  const auto value = copy_value(request.key, keyspace_.view(slot));
  if (!value) return unfinished();
  apply_deadline(request.key, slot, *deadline);
  return {.data = *value};
}

Reply Commands::increment(const Request& request) {
  auto deadline = deadline_of(request.time, request.flags);
  if (!deadline) return invalid_time();
  std::optional<int64_t> count = 0;
  if (const Slot slot = keyspace_.find(request.key)) {
    const shm::ItemView item = keyspace_.view(slot);
    count =
        item.value_size() <= kMaxIntegerSize ? parse_integer(item.value(scratch_)) : std::nullopt;
    deadline = item.deadline();
  } else if ((request.flags & shm::kIfPresent) != 0) {
    leases_.cancel(request.key);  // a count that is on its way would lack this amount
    return {.status = Status::kMiss};
  }
  // Redis's words, which the Redis-protocol front passes on.
  if (!count) return failure(Status::kNotInteger, "value is not an integer or out of range");
  int64_t sum = 0;
  if (__builtin_add_overflow(*count, request.amount, &sum)) {
    return failure(Status::kNotInteger, "increment or decrement would overflow");
  }
  const fmt::format_int text(sum);
  Change change = put(request.key, {text.data(), text.size()}, *deadline, Cause::kIncrement);
  const Reply committed = commit({&change, 1});
  return committed.status != Status::kOk ? committed : Reply{.integer = sum, .deadline = *deadline};
}

void Commands::lease(const Request& request, Completion& client) {
  const Slot slot = keyspace_.find(request.key);
  lease(request, slot ? std::optional(keyspace_.view(slot).deadline()) : std::nullopt, client);
}

void Commands::lease(const Request& request, std::optional<int64_t> deadline, Completion& client) {
  shm::LeaseTerms terms{};
  if (request.value.size() < sizeof terms) {
    return client.complete(failure(Status::kInvalidArgument, "the lease has no terms"));
  }
  std::memcpy(&terms, request.value.data(), sizeof terms);
  // Someone may have stored it since the client looked.
  if (deadline && *deadline - keyspace_.now() > terms.stale_for_ms) return client.complete({});
  leases_.acquire(request.key, request.amount, terms, client);
}

void Commands::fulfil(Request request, Completion& client) {
  request.op = Op::kSet;
  const Reply reply = leases_.stands(request.key, request.amount, client)
                          ? run(request)
                          : Reply{.status = Status::kConditionFailed};
  if (reply.status == kUnfinished) return;
  leases_.release(request.amount, client);
  client.complete(reply);
}

}  // namespace larder::commands
