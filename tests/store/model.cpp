#include "tests/store/model.hpp"

#include "base/text.hpp"

namespace larder::unit {
namespace {

std::string brief(std::string_view key) { return quote(key.substr(0, 24)); }

// One operation's view of its database.
class Prediction {
 public:
  Prediction(const Database& database, const Operation& operation, int64_t now)
      : operation_(operation), now_(now) {
    const auto found = database.find(operation.key);
    if (found != database.end() && found->second.deadline >= now) old_ = &found->second;
  }

  Outcome outcome() const {
    if (!is_valid(operation_.time)) return {.status = Status::kInvalidArgument};
    switch (operation_.op) {
      case Op::kSet: return set();
      case Op::kSetMany: return set_many();
      case Op::kIncrement: return increment();
      case Op::kPing:
      case Op::kClear:
      case Op::kClearAll: return {};
      default: return old_ != nullptr ? on_live_key() : Outcome{.status = Status::kMiss};
    }
  }

 private:
  bool has(uint8_t flag) const { return (operation_.flags & flag) != 0; }
  bool is_valid(int64_t time) const { return has(shm::kDeadline) || time > 0; }
  int64_t deadline_of(int64_t time) const {
    return time == kNoDeadline || has(shm::kDeadline) ? time : now_ + time;
  }
  std::optional<Entry> written(const std::string& value, int64_t deadline) const {
    return deadline < now_ ? std::nullopt : std::optional(Entry{value, deadline});
  }
  Outcome leaving(std::optional<Entry> entry) const {
    return {.changes = {{operation_.key, std::move(entry)}}};
  }
  Outcome retimed(int64_t deadline) const {
    return leaving(deadline <= now_ ? std::nullopt : written(old_->value, deadline));
  }

  Outcome set() const {
    const bool present = old_ != nullptr;
    if ((has(shm::kIfAbsent) && present) || (has(shm::kIfPresent) && !present) ||
        (has(shm::kIfEqual) && (!present || old_->value != operation_.extra))) {
      return {.status = Status::kConditionFailed};
    }
    const bool keeps = present && has(shm::kKeepTtl);
    return leaving(
        written(operation_.value, keeps ? old_->deadline : deadline_of(operation_.time)));
  }

  Outcome set_many() const {
    Outcome outcome;
    for (const auto& [key, value, time] : operation_.batch) {
      if (!is_valid(time)) return {.status = Status::kInvalidArgument};
      outcome.changes.emplace_back(key, written(value, deadline_of(time)));
    }
    return outcome;
  }

  Outcome increment() const {
    if (old_ == nullptr && has(shm::kIfPresent)) return {.status = Status::kMiss};
    const Entry before = old_ != nullptr ? *old_ : Entry{"0", deadline_of(operation_.time)};
    const int64_t count = std::strtoll(before.value.c_str(), nullptr, 10);
    int64_t sum = 0;
    if (std::to_string(count) != before.value ||
        __builtin_add_overflow(count, operation_.amount, &sum)) {
      return {.status = Status::kNotInteger};
    }
    Outcome outcome = leaving(written(std::to_string(sum), before.deadline));
    outcome.integer = sum;
    outcome.deadline = before.deadline;
    return outcome;
  }

  Outcome on_live_key() const {
    const Outcome unmet{.status = Status::kConditionFailed};
    switch (operation_.op) {
      case Op::kPeek: return {.deadline = old_->deadline};
      case Op::kExpire: return retimed(deadline_of(operation_.time));
      case Op::kPersist: return old_->deadline == kNoDeadline ? unmet : retimed(kNoDeadline);
      case Op::kDelete:
        return has(shm::kIfEqual) && old_->value != operation_.extra ? unmet : leaving({});
      default: return get();
    }
  }

  Outcome get() const {
    if (std::ssize(old_->value) > operation_.amount) {
      return {.status = Status::kBufferTooSmall, .integer = std::ssize(old_->value)};
    }
    Outcome outcome{.deadline = old_->deadline};
    if (operation_.op == Op::kGetDelete) outcome = leaving({});
    if (operation_.op == Op::kGetExpire) outcome = retimed(deadline_of(operation_.time));
    outcome.data = old_->value;
    return outcome;
  }

  const Operation& operation_;
  int64_t now_;
  const Entry* old_ = nullptr;
};

}  // namespace

Reply perform(Rig& rig, const Operation& operation) {
  if (operation.swap_with) {
    return rig.commands().operations().swap(operation.database, *operation.swap_with);
  }
  std::string packed;
  for (const auto& [key, value, time] : operation.batch) {
    const shm::BatchEntry entry{static_cast<uint32_t>(key.size()),
                                static_cast<uint32_t>(value.size()), time};
    packed.append(reinterpret_cast<const char*>(&entry), sizeof entry).append(key).append(value);
  }
  return rig.run({.op = operation.op,
                  .flags = operation.flags,
                  .key = rig.key(operation.key, operation.database),
                  .value = operation.op == Op::kSetMany ? packed : operation.value,
                  .extra = operation.extra,
                  .time = operation.time,
                  .amount = operation.amount});
}

Outcome predict(const Contents& contents, const Operation& operation, int64_t now) {
  const Database& database = contents[operation.database];
  // Keys that have expired count until they are deleted.
  if (operation.op == Op::kSize) return {.integer = std::ssize(database)};
  return Prediction(database, operation, now).outcome();
}

void apply(Contents& contents, const Operation& operation, const Outcome& outcome) {
  Database& database = contents[operation.database];
  if (operation.swap_with) database.swap(contents[*operation.swap_with]);
  if (operation.op == Op::kClear) database.clear();
  if (operation.op == Op::kClearAll) contents = {};
  for (const auto& [key, entry] : outcome.changes) {
    if (entry) {
      database[key] = *entry;
    } else {
      database.erase(key);
    }
  }
}

testing::AssertionResult holds_exactly(Rig& rig, const Contents& contents) {
  for (int database = 0; database < shm::kDatabases; ++database) {
    uint64_t with_ttl = 0;
    for (const auto& [key, entry] : contents[database]) {
      with_ttl += entry.deadline != kNoDeadline;
      if (rig.read(key, database) != entry) {
        return testing::AssertionFailure() << brief(key) << " differs in database " << database;
      }
    }
    const store::Dict& dict = rig.keyspace().dict(database);
    if (dict.size() != contents[database].size() || dict.expires().size() != with_ttl) {
      return testing::AssertionFailure() << "the counts differ in database " << database;
    }
  }
  return rig.audit();
}

void Model::check(const Operation& operation) {
  Outcome expected = predict(contents_, operation, rig_.clock.wall_ms);
  const uint64_t evictions_before = evictions_;
  writing_ = operation.database;
  const Reply reply = perform(rig_, operation);
  writing_.reset();
  if (operation.swap_with && !are_together(operation.database, *operation.swap_with)) {
    ASSERT_EQ(reply.status, Status::kInvalidArgument);
    return;
  }
  const auto puts = [](const auto& change) { return change.second.has_value(); };
  if (reply.status == Status::kOutOfMemory &&
      (operation.op == Op::kSetMany || std::ranges::any_of(expected.changes, puts))) {
    ++refusals_;
    ++refusals_in_[operation.database];
    ASSERT_EQ(evictions_, evictions_before) << "a refused write evicted";
  } else {
    ASSERT_EQ(reply.status, expected.status) << "op " << static_cast<int>(operation.op);
    ASSERT_EQ(reply.integer, expected.integer.value_or(reply.integer));
    ASSERT_EQ(reply.deadline, expected.deadline.value_or(reply.deadline));
    ASSERT_TRUE(!expected.data || reply.data == *expected.data) << brief(operation.key);
    apply(contents_, operation, expected);
  }
  compare(operation.key, operation.database);
  for (const auto& write : operation.batch) compare(write.key, operation.database);
}

bool Model::are_together(int first, int second) const {
  return first == second || (rig_.own_limit(first) == nullptr && rig_.own_limit(second) == nullptr);
}

void Model::compare(const std::string& key, int database) {
  const auto found = contents_[database].find(key);
  const auto actual = rig_.read(key, database);
  ASSERT_TRUE(found == contents_[database].end() ? !actual : actual == found->second) << brief(key);
}

void Model::on_commit(std::span<const store::Change> batch) {
  using enum config::Policy;
  for (const store::Change& change : batch) {
    if (change.cause != store::Cause::kExpired && change.cause != store::Cause::kEvicted) continue;
    const auto gone = contents_[change.key.database].extract(std::string(change.key.bytes));
    ASSERT_FALSE(gone.empty()) << brief(change.key.bytes) << " was not there";
    const int64_t deadline = gone.mapped().deadline;
    ASSERT_EQ(deadline < rig_.clock.wall_ms, change.cause == store::Cause::kExpired);
    if (change.cause == store::Cause::kExpired) {
      ++expiries_;
      continue;
    }
    ++evictions_;
    const int database = change.key.database;
    ++evictions_in_[database];
    ASSERT_TRUE(!writing_ || are_together(database, *writing_) || was_over_limit[database])
        << "a write to database " << *writing_ << " evicted from " << database;
    const config::DatabaseLimit* own = rig_.own_limit(database);
    const config::Policy policy = own ? own->maxmemory_policy : rig_.settings.maxmemory_policy;
    ASSERT_TRUE(evicts_any_key(policy) || (policy != kNoEviction && deadline != kNoDeadline));
  }
}

}  // namespace larder::unit
