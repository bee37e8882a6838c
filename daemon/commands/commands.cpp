#include "daemon/commands/commands.hpp"

#include <fmt/core.h>

#include "base/buffers.hpp"
#include "base/text.hpp"

namespace larder::commands {

void Commands::execute(const Request& request, Completion& completion) {
  count_command(shm::changes_keys(request.op));
  if (Upstream* upstream = upstream_of(request.key.database)) [[unlikely]] {
    if (forward(*upstream, request, completion)) return;
  }
  switch (request.op) {
    case Op::kGetMany: return get_many(request, completion);
    case Op::kSave: return save(completion);
    case Op::kLease: return lease(request, completion);
    case Op::kFulfil: return fulfil(request, completion);
    case Op::kRelease: leases_.release(request.amount, completion); return completion.complete({});
    default:
      if (const Reply reply = run(request); reply.status != kUnfinished) completion.complete(reply);
  }
}

void Commands::release_spare_memory() {
  for (std::string* buffer : {&data_, &scratch_}) {
    buffer->clear();
    release_spare(*buffer);
  }
  batch_.clear();
  release_spare(batch_);
}

void Commands::save(Completion& completion) {
  if (durability_.can_save()) return durability_.save(completion.weak_from_this());
  completion.complete(failure(Status::kInvalidArgument, kCannotSave));
}

Reply Commands::run(const Request& request) {
  if (request.key.bytes.size() > shm::kMaxKeySize) return failure(Status::kTooLarge, kKeyTooLong);
  if (shm::changes_keys(request.op)) {
    const std::string_view refusal = durability_.refusal(shm::only_removes(request.op));
    if (!refusal.empty()) return failure(Status::kUnavailable, refusal);
  }
  switch (request.op) {
    case Op::kPing: return {};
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
    case Op::kClear: keyspace_.clear(request.key.database); return {};
    case Op::kClearAll: keyspace_.clear_all(); return {};
    case Op::kScan:
    case Op::kSurvey: return scan(request);
    case Op::kSize:
      return {.integer = static_cast<int64_t>(keyspace_.dict(request.key.database).size())};
    case Op::kInfo: return {.data = data_ = administration_.info(request.key.bytes)};
    case Op::kConfigGet:
    case Op::kConfigSet: return configuration(request);
    default: return failure(Status::kIncompatible, kUnknownRequest);
  }
}

Reply Commands::configuration(const Request& request) {
  if (request.key.bytes.size() > kMaxPatternSize) {
    return failure(Status::kTooLarge, "the setting's name is longer than 1024 bytes");
  }
  if (request.op == Op::kConfigSet) {
    const Result<> changed = administration_.change_settings(
        {{std::string(request.key.bytes), std::string(request.value)}});
    return changed ? Reply{} : failure(Status::kInvalidArgument, data_ = changed.error().message);
  }
  std::string pattern = to_lower(request.key.bytes);
  std::ranges::replace(pattern, '_', '-');
  const Glob glob(pattern);
  data_.clear();
  for (const auto& [name, value] : administration_.describe_settings()) {
    if (!glob.matches(name)) continue;
    add_to_list(name);
    add_to_list(value);
  }
  return {.data = data_};
}

void Commands::add_to_list(std::string_view text) {
  const auto size = static_cast<shm::ListedSize>(text.size());
  data_.append(reinterpret_cast<const char*>(&size), sizeof size).append(text);
}

void Commands::append_value(std::string& out, const shm::ItemView& item, size_t offset,
                            size_t size) {
  item.for_each_stretch(item.key_size() + offset, size,
                        [&](std::string_view bytes) { out += bytes; });
}

std::optional<std::string_view> Commands::copy_value(const store::Key& key,
                                                     const shm::ItemView& item, size_t offset,
                                                     size_t size) {
  return build_value(key, std::min(size, item.value_size() - offset),
                     [&](std::string& out, size_t end) {
                       if (out.size() < end)
                         append_value(out, item, offset + out.size(), end - out.size());
                     });
}

std::optional<bool> Commands::meets_if_equal(const Request& request, store::Slot slot) {
  if ((request.flags & shm::kIfEqual) == 0) return true;
  const shm::ItemView item = keyspace_.view(slot);
  if (may_stop_ && item.value_size() > kLongBytes && item.value_size() == request.extra.size()) {
    return progress_->compare(request.key, item, request.extra);
  }
  return item.has_value(request.extra);
}

store::Slot Commands::find_for_read(const store::Key& key) {
  const store::Slot slot = keyspace_.find(key);
  if (is_run_again()) return slot;
  ++(slot ? statistics_.hits : statistics_.misses);
  ++(slot ? accounts_.current().hits : accounts_.current().misses);
  return slot;
}

std::optional<int64_t> Commands::deadline_of(int64_t time, uint8_t flags) const {
  if (time == shm::kNoDeadline || (flags & shm::kDeadline) != 0) return time;
  if (time <= 0 || time >= shm::kNoDeadline - keyspace_.now()) return std::nullopt;
  return keyspace_.now() + time;
}

store::Change Commands::put(const store::Key& key, std::string_view value, int64_t deadline,
                            store::Cause cause) const {
  // A value that is dead on arrival still displaces the old one.
  if (deadline < keyspace_.now()) {
    return {.kind = store::Change::kRemove, .cause = store::Cause::kDelete, .key = key};
  }
  return {.cause = cause, .key = key, .value = value, .deadline = deadline};
}

std::optional<Reply> Commands::hold_back(std::span<const store::Change> batch) {
  const JournalProgress& journal = durability_.journal_progress();
  uint64_t bytes = 0;
  for (const store::Change& change : batch) {
    if (change.kind == store::Change::kPut) bytes += change.key.bytes.size() + change.value.size();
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

Reply Commands::commit(std::span<store::Change> batch, const store::Key* source) {
  for (const store::Change& change : batch) {
    if (change.key.bytes.size() > shm::kMaxKeySize || change.value.size() > shm::kMaxValueSize) {
      return failure(Status::kTooLarge, "a key may have 64 KiB and a value 64 MiB; split it up");
    }
  }
  if (durability_.journal_progress().congestion != 0) [[unlikely]] {
    if (const std::optional<Reply> reply = hold_back(batch)) return *reply;
  }
  store::Reservation* reservation = nullptr;
  SharedString owner;
  if (may_stop_ && !batch.empty()) {
    reservation = &progress_->reservation();
    reservation->spare(source != nullptr ? *source : batch.front().key);
    if (batch.back().value.size() > kLongBytes && (owner = owner_of(batch.back().value))) {
      batch.back().value_owner = &owner;
    }
  }
  const auto refusal = keyspace_.commit(batch, reservation);
  if (!refusal) return {};
  if (*refusal == store::Refusal::kNotYet) return unfinished();
  const std::string limit = human_size(keyspace_.maxmemory());
  if (*refusal == store::Refusal::kTooLarge) {
    data_ = fmt::format("the write is larger than maxmemory ({}); raise maxmemory", limit);
  } else if (*refusal == store::Refusal::kOverMaxmemory) {
    data_ = fmt::format(
        "maxmemory ({}) is reached and maxmemory-policy can evict too little; delete keys, raise "
        "maxmemory, or choose a policy such as allkeys-lru",
        limit);
  } else {
    data_ = "the segment's file system is full; free space on it, or enlarge it";
  }
  return failure(Status::kOutOfMemory, data_);
}

}  // namespace larder::commands
