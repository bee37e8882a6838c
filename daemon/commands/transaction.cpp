#include "daemon/commands/transaction.hpp"

namespace larder::commands {
namespace {

using store::Change;

// About what a write or a divider takes, with its place in the index and in the batch.
constexpr size_t kBytesPerWrite = 256;
// The journal takes a transaction while it is 256 MiB behind, and fails at twice that. These two
// limits keep one transaction's records within the difference.
constexpr size_t kMaxBytes = size_t{200} << 20;
constexpr size_t kMaxMemory = size_t{512} << 20;

}  // namespace

Transaction::Transaction(store::Keyspace& keyspace, pubsub::Notifier& notifier, bool is_journalled)
    : keyspace_(keyspace), notifier_(notifier), is_journalled_(is_journalled) {
  for (int database = 0; database < shm::kDatabases; ++database) {
    databases_[database].stored_as = database;
  }
}

// ---- Reading ----

const Transaction::Write* Transaction::last_write(const store::Key& key) const {
  const auto found = last_writes_.find(name_of(key));
  if (found == last_writes_.end()) return nullptr;
  const bool is_flushed = found->second < databases_[key.database].flushed_at.value_or(0);
  return is_flushed ? nullptr : &writes_[found->second];
}

// Absent, unless the write has given the key a value.
Entry Transaction::entry_in(const Write& write) {
  if (write.revision) return {*write.revision, write.deadline};
  return write.value ? Entry(*write.value, write.deadline) : Entry();
}

Entry Transaction::find(const store::Key& key) {
  const Write* write = last_write(key);
  if (write != nullptr && (write->value || write->revision)) return entry_in(*write);
  if (write != nullptr && write->kind == Change::kRemove) return {};
  const store::Slot slot = stored_as(key.database) ? keyspace_.find(name_of(key)) : store::Slot();
  if (!slot) return {};
  const shm::ItemView item = keyspace_.view(slot);
  return {slot, item, write != nullptr ? write->deadline : item.deadline()};
}

std::optional<int> Transaction::stored_as(int database) const {
  const Database& seen = databases_[database];
  return seen.flushed_at ? std::nullopt : std::optional(seen.stored_as);
}

uint64_t Transaction::size(int database) const {
  const std::optional<int> stored = stored_as(database);
  return (stored ? keyspace_.dict(*stored).size() : 0) + databases_[database].added_keys;
}

bool Transaction::has_removed(const store::Key& key) const {
  const Write* write = last_write(key);
  return write != nullptr && write->kind == Change::kRemove;
}

void Transaction::for_each_added(
    int database, const std::function<void(std::string_view, const Entry&)>& visit) const {
  const Database& seen = databases_[database];
  for (const auto& [name, index] : last_writes_) {
    const Write& write = writes_[index];
    if (name.database != seen.stored_as || index < seen.flushed_at.value_or(0) ||
        !entry_in(write)) {
      continue;
    }
    if (seen.flushed_at || !keyspace_.dict(name.database).find(name.bytes, name.hash)) {
      visit(name.bytes, entry_in(write));
    }
  }
}

// ---- Writing ----

void Transaction::write(std::span<Change> batch) {
  for (Change& change : batch) write(change);
  notifier_.announce(batch, &messages_);
}

void Transaction::write(Change& change) {
  const Entry old = find(change.key);
  change.existed = static_cast<bool>(old);
  const bool exists = change.kind != Change::kRemove;
  databases_[change.key.database].added_keys += int{exists} - int{change.existed};

  Write& write = write_for(change.key);
  write.had_effect |= change.had_effect();
  write.deadline = change.deadline;
  if (change.revision != nullptr) note_edits(change);
  if (change.kind == Change::kDeadline) {
    if (write.kind == Change::kPut) return;
    if (dividers_.empty() || dividers_.back().writes == 0) {
      write.kind = Change::kDeadline;
      return;
    }
    // Committing an earlier part may evict the key on account of its old deadline, so this part
    // stores the whole value again.
    return copy_to(write, old);
  }
  write.kind = change.kind;
  write.access = change.access;
  const bool is_revised = exists && change.revision != nullptr;
  set_value(write, exists && !is_revised ? copy_to_share(change.value).owner : nullptr);
  write.revision = is_revised ? change.revision->shared_from_this() : nullptr;
}

void Transaction::set_value(Write& write, SharedString value) {
  if (value) bytes_ += value->size();
  // An earlier write that shares the old value still holds it.
  if (write.value.use_count() == 1) bytes_ -= write.value->size();
  write.value = std::move(value);
}

void Transaction::copy_to(Write& write, const Entry& entry) {
  write.kind = Change::kPut;
  if (entry.type() == shm::Type::kString) {
    const auto copy = std::make_shared<std::string>();
    entry.append_to(*copy, 0, entry.size());
    return set_value(write, copy);
  }
  const auto copy = std::make_shared<store::Revision>(keyspace_.heap());
  copy->start_empty(entry.type());
  copy->put_all(entry.collection(keyspace_.heap()));
  write.revision = copy;
  // A copy that is not whole must never be committed.
  if (copy->fault() != store::Revision::Fault::kNone) bytes_ += kMaxBytes;
  note_edits({.key = {}, .revision = copy.get()});
}

bool Transaction::may_edit_in_place(const store::Key& key) const {
  if (dividers_.empty()) return true;
  const auto found = last_writes_.find(name_of(key));
  return found != last_writes_.end() && found->second >= dividers_.back().writes &&
         writes_[found->second].kind == Change::kPut;
}

void Transaction::note_edits(const Change& change) {
  store::Revision& revision = *change.revision;
  size_t& last = last_edited_.try_emplace(&revision, kNone).first->second;
  if (last != kNone) {
    bytes_ -= edited_[last].bytes;
    renamed_bytes_ -= edited_[last].renamed_bytes;
    revision_memory_ -= edited_[last].memory;
  }
  const size_t previous = std::exchange(last, edited_.size());
  const Edited& now = edited_.emplace_back(
      Edited{revision.shared_from_this(), previous, revision.edits().size(), revision.edit_bytes(),
             revision.renamed_bytes(change.key), revision.memory()});
  bytes_ += now.bytes;
  renamed_bytes_ += now.renamed_bytes;
  revision_memory_ += now.memory;
}

void Transaction::note_memory(const store::Revision& revision) {
  size_t& noted = edited_[last_edited_.at(&revision)].memory;
  revision_memory_ -= std::exchange(noted, revision.memory());
  revision_memory_ += noted;
}

Transaction::Write& Transaction::write_for(const store::Key& key) {
  const store::Key name = name_of(key);
  const auto found = last_writes_.find(name);
  if (found != last_writes_.end() && found->second >= first_open_) return writes_[found->second];

  const Write* before = last_write(key);
  Write& write =
      writes_.emplace_back(Write{std::string(key.bytes), key.hash, key.database, name.database});
  bytes_ += key.bytes.size();
  if (found == last_writes_.end()) {
    last_writes_.emplace(store::Key{name.database, write.key, key.hash}, writes_.size() - 1);
    return write;
  }
  write.previous = std::exchange(found->second, writes_.size() - 1);
  if (before != nullptr) {
    write.value = before->value;
    write.revision = before->revision;
  }
  // If the previous write is in the same part, this write supersedes it, and so
  // takes over its effects.
  if (dividers_.empty() || write.previous >= dividers_.back().writes) {
    write.kind = before->kind;
    write.had_effect = before->had_effect;
    write.access = before->access;
  }
  return write;
}

void Transaction::divide(std::function<void()> apply) {
  first_open_ = writes_.size();
  dividers_.push_back({writes_.size(), messages_.size(), std::move(apply)});
}

void Transaction::clear(int database) {
  databases_[database].flushed_at = writes_.size();
  databases_[database].added_keys = 0;
  divide([this, database] { keyspace_.clear(database); });
}

void Transaction::clear_all() {
  for (Database& each : databases_) each = {each.stored_as, writes_.size()};
  divide([this] { keyspace_.clear_all(); });
}

void Transaction::swap(int first, int second) {
  std::swap(databases_[first], databases_[second]);
  divide([this, first, second] { keyspace_.swap(first, second); });
}

size_t Transaction::memory() const {
  return bytes_ + revision_memory_ + edited_.size() * sizeof(Edited) +
         (writes_.size() + dividers_.size()) * kBytesPerWrite + messages_.memory();
}

bool Transaction::is_too_large() const {
  return bytes_ + (is_journalled_ ? renamed_bytes_ : 0) > kMaxBytes || memory() > kMaxMemory ||
         messages_.is_full();
}

Transaction::Savepoint Transaction::save() {
  first_open_ = writes_.size();
  return {databases_, writes_.size(), dividers_.size(), messages_.size(), bytes_, edited_.size()};
}

void Transaction::roll_back(const Savepoint& savepoint) {
  for (; writes_.size() > savepoint.writes; writes_.pop_back()) {
    const Write& write = writes_.back();
    const auto found = last_writes_.find({write.stored_as, write.key, write.hash});
    write.previous == kNone ? void(last_writes_.erase(found))
                            : void(found->second = write.previous);
  }
  for (; edited_.size() > savepoint.edits; edited_.pop_back()) {
    const Edited& undone = edited_.back();
    renamed_bytes_ -= undone.renamed_bytes;
    revision_memory_ -= undone.memory;
    if (undone.previous == kNone) {
      last_edited_.erase(undone.revision.get());
      continue;
    }
    last_edited_[undone.revision.get()] = undone.previous;
    renamed_bytes_ += edited_[undone.previous].renamed_bytes;
    revision_memory_ += edited_[undone.previous].memory;
    if (undone.previous >= savepoint.edits) continue;
    undone.revision->rewind(edited_[undone.previous].edits);
    note_memory(*undone.revision);
  }
  databases_ = savepoint.databases;
  dividers_.resize(savepoint.dividers);
  messages_.truncate(savepoint.messages);
  bytes_ = savepoint.bytes;
  first_open_ = writes_.size();
}

// ---- Committing ----

std::vector<Change> Transaction::batch_of(size_t begin, size_t end) {
  for (size_t i = begin; i < end; ++i) {
    const size_t previous = writes_[i].previous;
    if (previous != kNone && previous >= begin) writes_[previous].is_superseded = true;
  }
  std::vector<Change> batch;
  batch.reserve(end - begin);
  for (size_t i = begin; i < end; ++i) {
    const Write& write = writes_[i];
    if (write.is_superseded) continue;
    batch.push_back(
        {.kind = write.kind,
         .cause = write.had_effect ? store::Cause::kTransaction : store::Cause::kDelete,
         .key = {write.database, write.key, write.hash},
         .value = write.kind == Change::kPut && write.value ? std::string_view(*write.value) : "",
         .deadline = write.deadline,
         .access = write.access,
         .revision = write.kind == Change::kPut ? write.revision.get() : nullptr});
  }
  return batch;
}

Reply Transaction::commit(const std::function<Reply(std::span<Change>)>& commit_batch) {
  size_t begin = 0;
  const auto commit_until = [&](size_t end, size_t messages) {
    std::vector<Change> batch = batch_of(std::exchange(begin, end), end);
    const Reply reply = batch.empty() ? Reply() : commit_batch(batch);
    if (reply.status != Status::kOk) return reply;
    messages_.deliver_until(messages);
    has_taken_effect_ |= end + messages != 0;
    return reply;
  };
  for (const Divider& divider : dividers_) {
    const Reply reply = commit_until(divider.writes, divider.messages);
    if (reply.status != Status::kOk) return reply;
    divider.apply();
    has_taken_effect_ = true;
  }
  return commit_until(writes_.size(), messages_.size());
}

}  // namespace larder::commands
