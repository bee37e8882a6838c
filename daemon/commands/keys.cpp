// The commands that deal with keys and their deadlines.
#include <cstring>

#include "daemon/commands/commands.hpp"
#include "daemon/eviction/victims.hpp"

namespace larder::commands {
namespace {

using store::Cause;
using store::Slot;

// One step of a walk stops early at either of these, whatever effort was asked for.
constexpr size_t kMaxWalkBytes = 1 << 20;
constexpr int64_t kMaxWalkUs = 250;

// Whether a walk comes to `hash` before `cursor`. Cursors count from the low bit up.
bool precedes(uint32_t hash, uint32_t cursor) {
  const uint32_t difference = hash ^ cursor;
  return (difference & -difference & cursor) != 0;
}

}  // namespace

Reply Commands::remove(const Request& request) {
  if ((request.flags & shm::kIfEqual) != 0) {
    const Slot slot = keyspace_.find(request.key);
    if (!slot) return miss_with_deadline(request.key, 0);
    const std::optional<bool> equal = meets_if_equal(request, slot);
    if (!equal.has_value()) return unfinished();
    if (!*equal) return {.status = Status::kConditionFailed};
  }
  // Listeners hear of it even if the key is absent: a value may be on its way.
  store::Change change{.kind = store::Change::kRemove, .cause = Cause::kDelete, .key = request.key};
  const Reply committed = commit({&change, 1});
  return committed.status != Status::kOk || change.existed ? committed
                                                           : Reply{.status = Status::kMiss};
}

Reply Commands::expire(const Request& request) {
  const bool persists = request.op == Op::kPersist;
  const auto deadline = persists ? shm::kNoDeadline : deadline_of(request.time, request.flags);
  if (!deadline) return invalid_time();
  const Slot slot = keyspace_.find(request.key);
  if (!slot) return miss_with_deadline(request.key, *deadline);
  const bool had_deadline = keyspace_.view(slot).deadline() != shm::kNoDeadline;
  apply_deadline(request.key, slot, *deadline);
  return {.status = persists && !had_deadline ? Status::kConditionFailed : Status::kOk};
}

// A deadline in the past is a delete, and a value may be on its way.
Reply Commands::miss_with_deadline(const store::Key& key, int64_t deadline) {
  if (deadline <= keyspace_.now()) leases_.cancel(key);
  return {.status = Status::kMiss};
}

void Commands::apply_deadline(const store::Key& key, Slot slot, int64_t deadline) {
  if (deadline <= keyspace_.now()) return keyspace_.remove(key.database, slot, Cause::kDelete);
  if (deadline == shm::kNoDeadline && keyspace_.view(slot).deadline() == shm::kNoDeadline) {
    return keyspace_.touch(slot);
  }
  keyspace_.touch_for_write(slot);
  keyspace_.set_deadline(key, slot, deadline);
}

Reply Commands::expire_if(const store::Key& key, int64_t deadline, DeadlineCondition condition) {
  const Slot slot = keyspace_.find(key);
  if (!slot) return miss_with_deadline(key, deadline);
  const int64_t old = keyspace_.view(slot).deadline();
  if ((old == shm::kNoDeadline ? condition.some : condition.none) ||
      (condition.earlier && old >= deadline) || (condition.later && old <= deadline)) {
    keyspace_.touch(slot);
    return {.status = Status::kConditionFailed};
  }
  apply_deadline(key, slot, deadline);
  return {};
}

Reply Commands::transfer(const store::Key& from, const store::Key& to, Cause cause, bool replace) {
  if (keyspace_.holds_copies(to.database))
    return failure(Status::kInvalidArgument, kStaysWithUpstream);
  // The target first: deleting it, if it has expired, would make the source's slot stale.
  const bool occupied = static_cast<bool>(keyspace_.find(to));
  const Slot slot = keyspace_.find(from);
  if (!slot) return {.status = Status::kMiss};
  touch(slot);
  if (occupied && !replace) return {.status = Status::kConditionFailed};
  if (from.database == to.database && from.bytes == to.bytes) return {};

  const shm::ItemView item = keyspace_.view(slot);
  const auto value = copy_value(from, item);
  if (!value) return unfinished();
  std::array batch = {store::Change{.kind = store::Change::kRemove, .cause = cause, .key = from},
                      put(to, *value, item.deadline(), cause)};
  if (cause == Cause::kCopy) return commit(std::span(batch).last(1), &from);
  batch[1].access = engine_.evictor().tracker().modified(item.access());
  return commit(batch);
}

Reply Commands::swap(int first, int second) {
  if (keyspace_.holds_copies(first) || keyspace_.holds_copies(second))
    return failure(Status::kInvalidArgument, kStaysWithUpstream);
  if (first != second) keyspace_.swap(first, second);
  return {};
}

std::optional<Reply> Commands::random_key(int database) {
  eviction::Sampler sampler(keyspace_, random_, /*volatile_only=*/false);
  const store::Budget budget(engine_.clock(), kMaxWalkUs);
  do {
    const Slot slot = sampler.any(database);
    if (!slot) return Reply{.status = Status::kMiss};
    const shm::ItemView item = keyspace_.view(slot);
    if (!keyspace_.is_expired(item)) return Reply{.data = item.key(data_)};
    keyspace_.expire_bucket(database, slot.home);
  } while (!budget.spent());
  return std::nullopt;
}

uint32_t Commands::walk(int database, uint32_t cursor, const Glob& glob, int64_t& effort,
                        const std::function<void(std::string_view, const shm::ItemView&)>& visit) {
  const store::Dict& dict = keyspace_.dict(database);
  if (dict.size() == 0) return 0;
  const store::Budget budget(engine_.clock(), kMaxWalkUs);
  size_t bytes = 0;
  do {
    const uint32_t home = shm::home_of(cursor, dict.bucket_count());
    if (dict.expires().tally(home).earliest < keyspace_.now())
      keyspace_.expire_bucket(database, home);
    dict.prefetch_items_in(home);
    dict.for_each_in(home, [&](Slot slot) {
      const shm::ItemView item = keyspace_.view(slot);
      // If the table has shrunk, the bucket also holds keys that have had their turn.
      if (home != cursor && precedes(keyspace_.hash_of(item), cursor)) return;
      --effort;
      const std::string_view key = item.key(scratch_);
      if (!glob.matches(key)) return;
      visit(key, item);
      bytes += key.size();
    });
    cursor = shm::next_cursor(cursor, dict.bucket_count());
  } while (cursor != 0 && effort > 0 && bytes < kMaxWalkBytes && !budget.spent());
  return cursor;
}

Reply Commands::scan(const Request& request) {
  uint64_t cursor = 0;
  if (request.key.bytes.size() > kMaxPatternSize)
    return failure(Status::kTooLarge, kPatternTooLong);
  if (request.value.size() != sizeof cursor) return failure(Status::kInvalidArgument, "no cursor");
  std::memcpy(&cursor, request.value.data(), sizeof cursor);
  int64_t effort = std::clamp<int64_t>(request.amount, 1, kMaxScanCount);
  data_.clear();
  const uint32_t next =
      walk(request.key.database, static_cast<uint32_t>(cursor), Glob(request.key.bytes), effort,
           [&](std::string_view key, const shm::ItemView& item) {
             if (request.op == Op::kSurvey) {
               const shm::KeyFacts facts{item.value_size(), item.deadline()};
               add_to_list({reinterpret_cast<const char*>(&facts), sizeof facts});
             }
             add_to_list(key);
           });
  return {.integer = next, .data = data_};
}

}  // namespace larder::commands
