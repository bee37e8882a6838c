// The operations that read or write a value.
#include <fmt/format.h>

#include <cstring>
#include <unordered_map>

#include "base/text.hpp"
#include "daemon/commands/operations.hpp"

namespace larder::commands {
namespace {

using store::Cause;
using store::Change;

constexpr size_t kMaxIntegerSize = 20;

std::optional<Reply> too_small(const Request& request, const Entry& entry) {
  if (!entry || entry.is_collection()) return std::nullopt;
  const auto size = static_cast<int64_t>(entry.size());
  if (size <= request.amount) return std::nullopt;
  return Reply{.status = Status::kBufferTooSmall, .integer = size, .deadline = entry.deadline()};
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

Reply Operations::get(const Request& request) {
  const Entry entry = find_for_read(request.key);
  if (request.op == Op::kPeek) {
    return entry ? Reply{.deadline = entry.deadline()} : Reply{.status = Status::kMiss};
  }
  if (const auto refusal = too_small(request, entry)) return *refusal;
  report_read(request.key, entry);
  if (!entry) return {.status = Status::kMiss};
  if (entry.is_collection()) return wrong_type();
  touch(entry);
  const auto value = entry.is_in_pieces() ? copy_value(request.key, entry) : entry.value(data_);
  return value ? Reply{.deadline = entry.deadline(), .data = *value} : unfinished();
}

Reply Operations::set(const Request& request) {
  auto deadline = deadline_of(request.time, request.flags);
  if (!deadline) return invalid_time();
  Cause cause = Cause::kSet;
  if ((request.flags & (shm::kIfAbsent | shm::kIfPresent | shm::kIfEqual | shm::kKeepTtl)) != 0) {
    const Entry entry = find(request.key);
    if ((request.flags & shm::kIfEqual) != 0 && entry.is_collection()) return wrong_type();
    const std::optional<bool> allowed =
        !entry ? (request.flags & (shm::kIfPresent | shm::kIfEqual)) == 0
        : (request.flags & shm::kIfAbsent) != 0 ? false
                                                : meets_if_equal(request, entry);
    if (!allowed.has_value()) return unfinished();
    if (!*allowed) {
      if (entry) touch(entry);
      // The write was meant for the cached value, which a lease's holder may be about to store.
      if (!entry) leases_.cancel(request.key);
      return {.status = Status::kConditionFailed};
    }
    if (entry && (request.flags & shm::kKeepTtl) != 0) {
      deadline = entry.deadline();
      cause = Cause::kSetValue;
    }
  }
  Change change = put(request.key, request.value, *deadline, cause);
  return commit({&change, 1});
}

Reply Operations::set_many(const Request& request) {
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

Reply Operations::set_pairs(int database, Words pairs, bool if_all_absent) {
  batch_.clear();
  for (; !pairs.empty(); pairs = pairs.subspan(2)) {
    const store::Key key = keyspace_.key(database, pairs[0]);
    if (if_all_absent && find(key)) return {.status = Status::kConditionFailed};
    batch_.push_back(put(key, pairs[1], shm::kNoDeadline, Cause::kSet));
  }
  return commit(batch_);
}

Reply Operations::get_and_change(const Request& request) {
  const auto deadline = request.op == Op::kGetDelete ? std::optional<int64_t>(0)
                                                     : deadline_of(request.time, request.flags);
  if (!deadline) return invalid_time();
  const Entry entry = find_for_read(request.key);
  if (const auto refusal = too_small(request, entry)) return *refusal;
  report_read(request.key, entry);
  if (!entry) return miss_with_deadline(request.key, *deadline);
  if (entry.is_collection()) return wrong_type();
  const auto value = copy_value(request.key, entry);
  if (!value) return unfinished();
  apply_deadline(request.key, entry, *deadline);
  return {.data = *value};
}

Reply Operations::increment(const Request& request) {
  auto deadline = deadline_of(request.time, request.flags);
  if (!deadline) return invalid_time();
  std::optional<int64_t> count = 0;
  if (const Entry entry = find(request.key)) {
    if (entry.is_collection()) return wrong_type();
    count = entry.size() <= kMaxIntegerSize ? parse_integer(entry.value(scratch_)) : std::nullopt;
    deadline = entry.deadline();
  } else if ((request.flags & shm::kIfPresent) != 0) {
    leases_.cancel(request.key);  // a count that a lease's holder stores would lack this amount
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

void Operations::lease(const Request& request, std::optional<int64_t> deadline,
                       Completion& client) {
  Completion& asker = completion_of(request, client);
  shm::LeaseTerms terms{};
  if (request.value.size() < sizeof terms) {
    return asker.complete(failure(Status::kInvalidArgument, "the lease has no terms"));
  }
  std::memcpy(&terms, request.value.data(), sizeof terms);
  // Someone may have stored it since the client looked.
  if (deadline && *deadline - keyspace_.now() > terms.stale_for_ms) return asker.complete({});
  leases_.acquire(request.key, request.amount, terms, client, asker);
}

void Operations::fulfil(Request request, Completion& client) {
  request.op = Op::kSet;
  const Reply reply = leases_.stands(request.key, request.amount, client)
                          ? run(request)
                          : Reply{.status = Status::kConditionFailed};
  if (reply.status == kUnfinished) return;
  leases_.release(request.amount, client);
  client.complete(reply);
}

}  // namespace larder::commands
