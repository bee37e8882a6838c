// The operations that deal with keys and their deadlines.
#include <cstring>

#include "daemon/commands/editor.hpp"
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

Reply Operations::remove(const Request& request) {
  if ((request.flags & shm::kIfEqual) != 0) {
    const Entry entry = find(request.key);
    if (!entry) return miss_with_deadline(request.key, 0);
    if (entry.is_collection()) return wrong_type();
    const std::optional<bool> equal = meets_if_equal(request, entry);
    if (!equal.has_value()) return unfinished();
    if (!*equal) return {.status = Status::kConditionFailed};
  }
  // Commit the delete even if the key is absent, so that any lease on the key is voided.
  store::Change change{.kind = store::Change::kRemove, .cause = Cause::kDelete, .key = request.key};
  const Reply committed = commit({&change, 1});
  return committed.status != Status::kOk || change.existed ? committed
                                                           : Reply{.status = Status::kMiss};
}

Reply Operations::remove_keys(int database, Words keys) {
  batch_.clear();
  batch_.reserve(keys.size());
  for (const std::string_view key : keys) {
    batch_.push_back({.kind = store::Change::kRemove,
                      .cause = Cause::kDelete,
                      .key = keyspace_.key(database, key)});
  }
  const Reply committed = commit(batch_);
  if (committed.status != Status::kOk) return committed;
  return {.integer = std::ranges::count(batch_, true, &store::Change::existed)};
}

Reply Operations::expire(const Request& request) {
  const bool persists = request.op == Op::kPersist;
  const auto deadline = persists ? shm::kNoDeadline : deadline_of(request.time, request.flags);
  if (!deadline) return invalid_time();
  const Entry entry = find(request.key);
  if (!entry) return miss_with_deadline(request.key, *deadline);
  const bool had_deadline = entry.deadline() != shm::kNoDeadline;
  apply_deadline(request.key, entry, *deadline);
  return {.status = persists && !had_deadline ? Status::kConditionFailed : Status::kOk};
}

// A deadline in the past is a delete, so it voids any lease on the key, although the key is absent.
Reply Operations::miss_with_deadline(const store::Key& key, int64_t deadline) {
  if (deadline <= keyspace_.now()) leases_.cancel(key);
  return {.status = Status::kMiss};
}

void Operations::apply_deadline(const store::Key& key, const Entry& entry, int64_t deadline) {
  if (deadline == shm::kNoDeadline && entry.deadline() == shm::kNoDeadline) return touch(entry);
  store::Change change{.kind = store::Change::kRemove, .cause = Cause::kDelete, .key = key};
  if (deadline > keyspace_.now()) {
    if (entry.slot()) keyspace_.touch_for_write(entry.slot());
    change.kind = store::Change::kDeadline;
    change.cause = deadline == shm::kNoDeadline ? Cause::kPersist : Cause::kExpire;
    change.deadline = deadline;
  }
  // One such change needs no memory, so it is never refused.
  if (transaction_ != nullptr) return transaction_->write({&change, 1});
  change.kind == store::Change::kRemove ? keyspace_.remove(key.database, entry.slot(), change.cause)
                                        : keyspace_.set_deadline(key, entry.slot(), deadline);
}

Reply Operations::expire_if(const store::Key& key, int64_t deadline, DeadlineCondition condition) {
  const Entry entry = find(key);
  if (!entry) return miss_with_deadline(key, deadline);
  const int64_t old = entry.deadline();
  if ((old == shm::kNoDeadline ? condition.some : condition.none) ||
      (condition.earlier && old >= deadline) || (condition.later && old <= deadline)) {
    touch(entry);
    return {.status = Status::kConditionFailed};
  }
  apply_deadline(key, entry, deadline);
  return {};
}

Reply Operations::transfer(const store::Key& from, const store::Key& to, Cause cause,
                           bool replace) {
  if (keyspace_.holds_copies(to.database))
    return failure(Status::kInvalidArgument, kStaysWithUpstream);
  // The target first: deleting it, if it has expired, would make the source's entry stale.
  const bool occupied = static_cast<bool>(find(to));
  const Entry entry = find(from);
  if (!entry) return {.status = Status::kMiss};
  touch(entry);
  if (occupied && !replace) return {.status = Status::kConditionFailed};
  if (from.database == to.database && from.bytes == to.bytes) return {};

  std::optional<Editor> editor;
  std::array batch = {store::Change{.kind = store::Change::kRemove, .cause = cause, .key = from},
                      put(to, {}, entry.deadline(), cause)};
  if (entry.type() == shm::Type::kString) {
    const auto value = copy_value(from, entry);
    if (!value) return unfinished();
    batch[1].value = *value;
  } else {
    // Renaming or moving hands the collection's parts to the new key.
    editor.emplace(*this, from, cause == Cause::kCopy ? Entry() : entry, entry.type());
    if (cause == Cause::kCopy) (*editor)->put_all(collection_of(entry));
    if (const std::optional<Reply> fault = editor->fault_under(to)) return *fault;
    batch[1].revision = &**editor;
  }
  if (cause == Cause::kCopy) return commit(std::span(batch).last(1), {&from, 1});
  if (const auto& item = entry.item()) {
    batch[1].access = engine_.evictor().tracker().modified(item->access());
  }
  return commit(batch);
}

Reply Operations::swap(int first, int second) {
  if (keyspace_.holds_copies(first) || keyspace_.holds_copies(second))
    return failure(Status::kInvalidArgument, kStaysWithUpstream);
  if (first == second) return {};
  // The keys would come under another limit, and could be evicted or be over it at once.
  if (keyspace_.has_own_limit(first) || keyspace_.has_own_limit(second)) {
    data_ = fmt::format(
        "database {} has its own maxmemory, so it cannot be swapped; MOVE the keys instead, or "
        "remove its [[database]] table and reload",
        keyspace_.has_own_limit(first) ? first : second);
    return failure(Status::kInvalidArgument, data_);
  }
  transaction_ != nullptr ? transaction_->swap(first, second) : keyspace_.swap(first, second);
  return {};
}

Reply Operations::clear(const Request& request) {
  const auto clear_in = [&](auto& keys) {
    request.op == Op::kClearAll ? keys.clear_all() : keys.clear(request.key.database);
  };
  transaction_ != nullptr ? clear_in(*transaction_) : clear_in(keyspace_);
  return {};
}

uint64_t Operations::size(int database) const {
  return transaction_ != nullptr ? transaction_->size(database) : keyspace_.dict(database).size();
}

std::optional<Reply> Operations::random_key(int database) {
  if (size(database) == 0) return Reply{.status = Status::kMiss};
  uint64_t added = 0;
  if (transaction_ != nullptr) {
    // The keys that only the transaction has get their share of the draws.
    const uint64_t drawn = random_.below(size(database));
    transaction_->for_each_added(database, [&](std::string_view key, const Entry&) {
      if (added++ == drawn) data_ = key;
    });
    if (drawn < added) return Reply{.data = data_};
  }
  const int stored = stored_as(database).value();
  eviction::Sampler sampler(keyspace_, random_, keyspace_.partitions().of(database),
                            /*volatile_only=*/false);
  // A transaction has no turn to give up, and each step goes through all its writes first.
  const store::Budget budget(engine_.clock(), kMaxWalkUs * (transaction_ != nullptr ? 400 : 1));
  do {
    const Slot slot = sampler.any(stored);
    if (!slot) break;
    const shm::ItemView item = keyspace_.view(slot);
    if (keyspace_.is_expired(item)) {
      keyspace_.expire_bucket(stored, slot.home);
      if (size(database) == added) break;
    } else if (const std::string_view key = item.key(data_); !is_removed(database, key)) {
      return Reply{.data = key};
    }
  } while (!budget.spent());
  return std::nullopt;
}

uint32_t Operations::walk(int database, uint32_t cursor, const Glob& glob, int64_t& effort,
                          const KeyVisitor& visit) {
  // The keys that only the transaction has are visited first, since the caller may go on with the
  // cursor after the transaction has ended.
  if (transaction_ != nullptr && cursor == 0) {
    transaction_->for_each_added(database, [&](std::string_view key, const Entry& entry) {
      if (glob.matches(key)) visit(key, entry);
    });
  }
  const std::optional<int> stored = stored_as(database);
  if (!stored || keyspace_.dict(*stored).size() == 0) return 0;
  const store::Dict& dict = keyspace_.dict(*stored);
  const store::Budget budget(engine_.clock(), kMaxWalkUs);
  size_t bytes = 0;
  do {
    const uint32_t home = shm::home_of(cursor, dict.bucket_count());
    if (dict.expires().tally(home).earliest < keyspace_.now())
      keyspace_.expire_bucket(*stored, home);
    dict.prefetch_items_in(home);
    dict.for_each_in(home, [&](Slot slot) {
      const shm::ItemView item = keyspace_.view(slot);
      // If the table has shrunk, the bucket also holds keys that the walk has already visited.
      if (home != cursor && precedes(keyspace_.hash_of(item), cursor)) return;
      --effort;
      const std::string_view key = item.key(scratch_);
      if (!glob.matches(key) || is_removed(database, key)) return;
      // A transaction may have given the key another type.
      visit(key, transaction_ != nullptr ? find(keyspace_.key(database, key)) : entry_in(slot));
      bytes += key.size();
    });
    cursor = shm::next_cursor(cursor, dict.bucket_count());
  } while (cursor != 0 && effort > 0 && bytes < kMaxWalkBytes && !budget.spent());
  return cursor;
}

std::variant<ScanTerms, Reply> scan_terms_of(const Request& request) {
  ScanTerms terms{.count = std::clamp<int64_t>(request.amount, 1, kMaxScanCount)};
  if (request.key.bytes.size() > kMaxPatternSize)
    return failure(Status::kTooLarge, kPatternTooLong);
  if (request.value.size() != sizeof terms.cursor)
    return failure(Status::kInvalidArgument, "no cursor");
  std::memcpy(&terms.cursor, request.value.data(), sizeof terms.cursor);
  return terms;
}

Reply Operations::scan(const Request& request) {
  const auto terms = scan_terms_of(request);
  if (const Reply* refusal = std::get_if<Reply>(&terms)) return *refusal;
  auto [cursor, effort] = std::get<ScanTerms>(terms);
  data_.clear();
  const uint32_t next =
      walk(request.key.database, static_cast<uint32_t>(cursor), Glob(request.key.bytes), effort,
           [&](std::string_view key, const Entry& entry) {
             if (request.op == Op::kSurvey) {
               const uint64_t size =
                   entry.is_collection() ? store::item_charge(entry.item().value()) : entry.size();
               const shm::KeyFacts facts{size, entry.deadline()};
               add_to_list(data_, {reinterpret_cast<const char*>(&facts), sizeof facts});
             }
             add_to_list(data_, key);
           });
  return {.integer = next, .data = data_};
}

}  // namespace larder::commands
