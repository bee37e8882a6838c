// From committed changes to journal frames.
#include "base/log.hpp"
#include "daemon/persist/persistence.hpp"

namespace larder::persist {
namespace {

using disk::Record;
using store::Change;

// Waking the disk thread costs more than a write, so unless a reply waits, changes gather a little.
constexpr int64_t kGatherUs = 5'000;
constexpr size_t kGatherBytes = 1 << 20;
// A disk that falls this far behind is treated as one that has failed.
constexpr uint64_t kMaxBacklog = uint64_t{512} << 20;

Record record_of(const Change& change, const store::Keyspace& keyspace) {
  Record record{.table = static_cast<uint8_t>(keyspace.table_of(change.key.database)),
                .key = change.key.bytes,
                .value = change.value,
                .deadline = change.deadline};
  switch (change.kind) {
    case Change::kPut: record.kind = Record::kPut; break;
    case Change::kRemove: record.kind = Record::kRemove; break;
    case Change::kDeadline: record.kind = Record::kDeadline; break;
    case Change::kClear: record.kind = Record::kClear; break;
    case Change::kSwap: return {.kind = Record::kOrder, .word = keyspace.segment().order};
  }
  return record;
}

}  // namespace

void Persistence::on_commit(std::span<const Change> batch) {
  const auto is_kept = [&](const Change& change) {
    return !keyspace_.holds_copies(change.key.database);
  };
  if (!journalling_) {
    if (coverage_.level() == Coverage::kBehind) return;
    // While writes are refused, keys still expire and are evicted, but nobody has been told so.
    const auto counts = [&](const Change& change) {
      return is_kept(change) && change.had_effect() &&
             (refusal().empty() ||
              (change.cause != store::Cause::kExpired && change.cause != store::Cause::kEvicted));
    };
    if (std::ranges::any_of(batch, counts)) cover(Coverage::kBehind);
    return;
  }
  if (std::ranges::none_of(batch, is_kept)) return;
  if (frame_.empty()) flush_due_us_ = engine_.clock().monotonic_us() + kGatherUs;
  // A long value at the end is left for the disk thread to copy.
  SharedBytes tail;
  for (const Change& change : batch) {
    if (!is_kept(change)) continue;
    disk::append_record_head(frame_, record_of(change, keyspace_));
    if (&change == &batch.back() && change.value_owner != nullptr) {
      tail = {*change.value_owner, change.value};
    } else {
      frame_ += change.value;
    }
  }
  if (syncs_always()) last_ticket_ = frame_ticket_;
  if (tail.owner || frame_.size() >= kGatherBytes) hand_over(std::move(tail));
}

void Persistence::hand_over(SharedBytes tail) {
  if (frame_.empty()) return;
  if (disk_.backlog() > kMaxBacklog) {
    // Nothing more may be handed over, or a later fsync would vouch for this frame too. The break
    // comes later, since the reply to the write in hand has yet to take its ticket.
    if (!std::exchange(overwhelmed_, true)) {
      inbox_.post([this] {
        break_journal({"the journal is 512 MiB behind; write less, or give dir a faster disk"});
      });
    }
  }
  if (overwhelmed_) return frame_.clear();
  status_.journal_bytes += frame_.size() + tail.bytes.size();
  disk_.append(std::exchange(frame_, {}), std::move(tail), frame_ticket_,
               last_ticket_ == frame_ticket_);
  ++frame_ticket_;
}

void Persistence::break_journal(const Error& error) {
  if (status_.journal_error != error.message) log::error("{}", error.message);
  status_.journal_error = error.message;
  journalling_ = overwhelmed_ = false;
  journal_has_gap_ = true;
  if (snapshot_) snapshot_->journal_broke = true;
  frame_.clear();
  lost_ = frame_ticket_++;
  if (!syncs_always()) cover(Coverage::kBehind);
  on_progress_();
}

}  // namespace larder::persist
