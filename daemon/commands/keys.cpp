// The commands that deal with keys and their deadlines.
#include <cstring>

#include "base/glob.hpp"
#include "daemon/commands/commands.hpp"

namespace larder::commands {
namespace {

using store::Cause;
using store::Slot;

// One step of a scan stops early at either of these, whatever count was asked for.
constexpr size_t kMaxScanBytes = 1 << 20;
constexpr int64_t kMaxScanMicroseconds = 1000;

}  // namespace

Reply Commands::remove(const Request& request) {
  if ((request.flags & shm::kIfEqual) != 0) {
    const Slot slot = keyspace_.find(request.key);
    if (!slot) return {.status = Status::kMiss};
    if (!keyspace_.view(slot).has_value(request.extra)) return {.status = Status::kConditionFailed};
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
  if (!slot) return {.status = Status::kMiss};
  const bool had_deadline = keyspace_.view(slot).deadline() != shm::kNoDeadline;
  apply_deadline(request.key, slot, *deadline);
  return {.status = persists && !had_deadline ? Status::kConditionFailed : Status::kOk};
}

void Commands::apply_deadline(const store::Key& key, Slot slot, int64_t deadline) {
  if (deadline <= keyspace_.now()) return keyspace_.remove(key.database, slot, Cause::kDelete);
  keyspace_.touch(slot);
  if (deadline != shm::kNoDeadline || keyspace_.view(slot).deadline() != shm::kNoDeadline) {
    keyspace_.set_deadline(key, slot, deadline);
  }
}

Reply Commands::scan(const Request& request) {
  const std::string_view pattern = request.key.bytes;
  uint64_t start = 0;
  if (pattern.size() > kMaxPatternSize) {
    return failure(Status::kTooLarge, "the pattern is longer than 1024 bytes; shorten it");
  }
  if (request.value.size() != sizeof start) return failure(Status::kInvalidArgument, "no cursor");
  std::memcpy(&start, request.value.data(), sizeof start);

  const int database = request.key.database;
  const store::Dict& dict = keyspace_.dict(database);
  data_.clear();
  if (dict.size() == 0) return {};
  const store::Budget budget(engine_.clock(), kMaxScanMicroseconds);
  int64_t keys_left = std::clamp<int64_t>(request.amount, 1, kMaxScanCount);
  auto cursor = static_cast<uint32_t>(start);
  do {
    const uint32_t home = shm::home_of(cursor, dict.bucket_count());
    if (dict.expires().tally(home).earliest < keyspace_.now())
      keyspace_.expire_bucket(database, home);
    dict.prefetch_items_in(home);
    dict.for_each_in(home, [&](Slot slot) {
      const std::string_view key = keyspace_.view(slot).key(scratch_);
      if (glob_match(pattern, key)) add_to_list(key);
      --keys_left;
    });
    cursor = shm::next_cursor(cursor, dict.bucket_count());
  } while (cursor != 0 && keys_left > 0 && data_.size() < kMaxScanBytes && !budget.spent());
  return {.integer = cursor, .data = data_};
}

}  // namespace larder::commands
