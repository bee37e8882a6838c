// What the operations share: finding a key, copying its value, and committing.
#include "daemon/commands/operations.hpp"

#include <fmt/format.h>

#include "base/buffers.hpp"
#include "base/text.hpp"

namespace larder::commands {
namespace {

std::string describe(store::Refusal refusal, const store::Keyspace& keyspace) {
  if (refusal == store::Refusal::kSegmentFull) {
    return "the segment's file system is full; free space on it, or enlarge it";
  }
  std::string limit = fmt::format("maxmemory ({})", human_size(keyspace.maxmemory()));
  std::string_view whose;
  if (refusal.partition) {
    const std::string size = human_size(keyspace.limit_in_force(*refusal.partition));
    const bool is_shared = refusal.partition == store::kSharedPartition;
    limit = is_shared ? fmt::format("the maxmemory that the [[database]] tables leave ({})", size)
                      : fmt::format("database {}'s maxmemory ({})", *refusal.partition, size);
    whose = is_shared ? "" : "its ";
  }
  if (refusal == store::Refusal::kTooLarge) {
    return fmt::format("the write is larger than {}; raise {}maxmemory", limit, whose);
  }
  return fmt::format(
      "{0} is reached and {1}maxmemory-policy can evict too little; delete keys, raise "
      "{1}maxmemory, or choose a policy such as allkeys-lru",
      limit, whose);
}

}  // namespace

void Operations::begin(Transaction& transaction) {
  finish_at_once();
  transaction_ = &transaction;
}

Reply Operations::end_transaction(bool commits) {
  Transaction& transaction = *std::exchange(transaction_, nullptr);
  if (!commits) return {};
  return transaction.commit([this](std::span<store::Change> batch) { return commit(batch); });
}

void Operations::release_spare_memory() {
  for (std::string* buffer : {&data_, &scratch_}) {
    buffer->clear();
    release_spare(*buffer);
  }
  batch_.clear();
  release_spare(batch_);
  revisions_ = {};
}

std::shared_ptr<store::Revision> Operations::spare_revision() {
  for (std::shared_ptr<store::Revision>& revision : revisions_) {
    if (revision.use_count() == 1) return revision;
  }
  revisions_[1] = std::move(revisions_[0]);
  return revisions_[0] = std::make_shared<store::Revision>(keyspace_.heap());
}

Reply Operations::run(const Request& request) {
  switch (request.op) {
    case Op::kGet:
    case Op::kPeek: return get(request);
    case Op::kSet: return set(request);
    case Op::kSetMany: return set_many(request);
    case Op::kDelete: return remove(request);
    case Op::kGetDelete:
    case Op::kGetExpire: return get_and_change(request);
    case Op::kIncrement: return increment(request);
    case Op::kExpire:
    case Op::kPersist: return expire(request);
    case Op::kClear:
    case Op::kClearAll: return clear(request);
    case Op::kScan:
    case Op::kSurvey: return scan(request);
    case Op::kSize: return {.integer = static_cast<int64_t>(size(request.key.database))};
    default: return failure(Status::kIncompatible, kUnknownRequest);
  }
}

std::optional<std::string_view> Operations::copy_value(const store::Key& key, const Entry& entry,
                                                       size_t offset, size_t size) {
  return build_value(key, std::min(size, entry.size() - offset), [&](std::string& out, size_t end) {
    if (out.size() < end) entry.append_to(out, offset + out.size(), end - out.size());
  });
}

std::optional<bool> Operations::meets_if_equal(const Request& request, const Entry& entry) {
  if ((request.flags & shm::kIfEqual) == 0) return true;
  if (may_stop_ && entry.size() > kLongBytes && entry.size() == request.extra.size()) {
    return progress_->compare(request.key, entry.item().value(), request.extra);
  }
  return entry.has_value(request.extra);
}

Entry Operations::find_for_read(const store::Key& key) {
  const Entry entry = find(key);
  if (!is_run_again() && (entry || !recording_.is_rereading())) {
    statistics_.count_read(static_cast<bool>(entry));
  }
  return entry;
}

uint64_t Operations::charge_of(const store::Key& key, const Entry& entry) {
  if (store::Revision* revision = entry.revision()) {
    return revision->cost_under(key).bytes + revision->kept_bytes();
  }
  const auto& item = entry.item();
  return item ? store::item_charge(*item) : store::item_charge(key.bytes.size() + entry.size());
}

std::optional<int64_t> Operations::deadline_of(int64_t time, uint8_t flags) const {
  if (time == shm::kNoDeadline || (flags & shm::kDeadline) != 0) return time;
  if (time <= 0 || time >= shm::kNoDeadline - keyspace_.now()) return std::nullopt;
  return keyspace_.now() + time;
}

store::Change Operations::put(const store::Key& key, std::string_view value, int64_t deadline,
                              store::Cause cause) const {
  // A value whose deadline has already passed still replaces the old value, so it is a delete.
  if (deadline < keyspace_.now()) {
    return {.kind = store::Change::kRemove, .cause = store::Cause::kDelete, .key = key};
  }
  return {.cause = cause, .key = key, .value = value, .deadline = deadline};
}

std::optional<Reply> Operations::hold_back(std::span<const store::Change> batch) {
  const JournalProgress& journal = durability_.journal_progress();
  uint64_t bytes = 0;
  for (const store::Change& change : batch) {
    if (change.kind != store::Change::kPut) continue;
    bytes += change.key.bytes.size() + change.value.size();
    if (change.revision != nullptr) bytes += change.revision->bytes_to_record(change.key);
  }
  if (progress_ == nullptr || bytes == 0 ||
      journal.bytes - journalled_before_ + bytes <= journal.allowance) {
    return std::nullopt;
  }
  if (may_stop_) {
    if (progress_->throttle().makes_long_write_wait(journal)) return unfinished();
  } else if (journal.overloaded) {
    return failure(Status::kUnavailable,
                   "the journal is far behind, and a transaction cannot wait for it; split it up");
  }
  return std::nullopt;
}

Reply Operations::commit(std::span<store::Change> batch, std::span<const store::Key> sources) {
  for (const store::Change& change : batch) {
    if (change.key.bytes.size() > shm::kMaxKeySize || change.value.size() > shm::kMaxValueSize) {
      return failure(Status::kTooLarge, "a key may have 64 KiB and a value 64 MiB; split it up");
    }
  }
  if (transaction_ != nullptr) {
    transaction_->write(batch);
    return {};
  }
  if (durability_.journal_progress().congestion != 0) [[unlikely]] {
    if (const std::optional<Reply> reply = hold_back(batch)) return *reply;
  }
  store::Reservation* reservation = nullptr;
  SharedString owner;
  if (may_stop_ && !batch.empty()) {
    reservation = &progress_->reservation();
    reservation->spare(batch.front().key, sources);
    if (batch.back().value.size() > kLongBytes && (owner = owner_of(batch.back().value))) {
      batch.back().value_owner = &owner;
    }
  }
  const auto refusal = keyspace_.commit(batch, reservation);
  if (!refusal) return {};
  if (*refusal == store::Refusal::kNotYet) return unfinished();
  data_ = describe(*refusal, keyspace_);
  return {.status = Status::kOutOfMemory, .integer = refusal->partition ? 1 : 0, .data = data_};
}

}  // namespace larder::commands
