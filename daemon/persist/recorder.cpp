#include "daemon/persist/recorder.hpp"

#include "base/invariant.hpp"
#include "disk/members.hpp"
#include "disk/writer.hpp"

namespace larder::persist {
namespace {

using disk::Record;
using store::Change;

// After a gap, one batch may record whole collections of up to this many times
// Limits::whole_after_gap in all. That keeps the longest transaction's frame within the limit
// of the journal's backlog.
constexpr uint64_t kWholeInABatch = 8;
// This many take about 40 MiB. Past that they are forgotten, and so are recorded whole again.
constexpr size_t kMostRememberedKeys = 1 << 20;

}  // namespace

void Recorder::append(std::span<const Change> batch, Frame& frame, bool is_overloaded) {
  spare_bytes_ = is_overloaded ? 0 : kWholeInABatch * limits_.whole_after_gap;
  for (const Change& change : batch) {
    if (!is_kept(change)) continue;
    if (change.kind == Change::kPut && change.revision != nullptr) {
      append_collection(change, frame.records);
      frame.has_collections = true;
      continue;
    }
    if (change.kind == Change::kRemove && change.cause == store::Cause::kEdit) {
      note_whole(change.key);
    }
    disk::append_record_head(frame.records, record_of(change));
    if (&change == &batch.back() && change.value_owner != nullptr) {
      frame.tail = {*change.value_owner, change.value};
    } else {
      frame.records += change.value;
    }
  }
}

Record Recorder::record_of(const Change& change) const {
  Record record{.table = static_cast<uint8_t>(keyspace_.table_of(change.key.database)),
                .key = change.key.bytes,
                .value = change.value,
                .deadline = change.deadline};
  switch (change.kind) {
    case Change::kPut: record.kind = Record::kPut; break;
    case Change::kRemove: record.kind = Record::kRemove; break;
    case Change::kDeadline: record.kind = Record::kDeadline; break;
    case Change::kClear: record.kind = Record::kClear; break;
    case Change::kSwap: return order_record();
  }
  return record;
}

void Recorder::append_collection(const Change& change, std::string& records) {
  const store::Key& key = change.key;
  const store::Slot slot = keyspace_.dict(key.database).find(key.bytes, key.hash);
  LARDER_INVARIANT(static_cast<bool>(slot));
  const shm::ItemView head = keyspace_.view(slot);
  const uint64_t memory = store::item_charge(head);
  Record record = record_of(change);
  record.kind = records_whole(change, memory) ? Record::kCollection : Record::kEdits;
  if (may_lack(key)) record.word = Record::kFollowsGap;
  record.type = head.type();
  record.mebibytes = disk::mebibytes_in(memory);

  disk::MemberWriter writer(records, record);
  if (record.kind == Record::kEdits) {
    for (const store::Edit& edit : change.revision->edits()) {
      writer.add({edit.name, edit.value, edit.number, edit.removes, edit.is_new});
    }
  } else {
    store::Collection(keyspace_.heap(), head).for_each([&](const store::Member& member) {
      writer.add({member.name.bytes(), member.value.bytes(), member.number});
      return true;
    });
  }
  writer.finish();
}

bool Recorder::records_whole(const Change& change, uint64_t memory) {
  if (change.revision->continues(change.key)) {
    if (!may_lack(change.key)) return false;
    if (memory > std::min(limits_.whole_after_gap, spare_bytes_)) return false;
    spare_bytes_ -= memory;
  }
  note_whole(change.key);
  return true;
}

void Recorder::note_whole(const store::Key& key) {
  if (!follows_gap_) return;
  if (whole_since_gap_.size() == kMostRememberedKeys) whole_since_gap_.clear();
  whole_since_gap_.insert(name_of(key));
}

void Recorder::begin_gap() {
  close_gap();
  follows_gap_ = true;
}

void Recorder::close_gap() {
  follows_gap_ = false;
  whole_since_gap_ = std::unordered_set<uint64_t>();
}

}  // namespace larder::persist
