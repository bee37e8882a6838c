#include "daemon/commands/editor.hpp"

namespace larder::commands {
namespace {

using store::Revision;

// Below this, removing members one by one is as good as copying the others.
constexpr size_t kFewRemovals = 64;
// Removing one member takes about as long as copying this much.
constexpr uint64_t kBytesCopiedInARemoval = 1024;
// A revision that has grown past this is not kept for the next command.
constexpr size_t kMostSpareMemory = 1 << 20;

}  // namespace

Editor::Editor(Operations& operations, const store::Key& key, const Entry& entry, shm::Type type)
    : operations_(operations), key_(key), deadline_(entry.deadline()), is_new_(!entry) {
  const Transaction* transaction = operations.transaction();
  if (entry && transaction != nullptr && !transaction->may_edit_in_place(key)) {
    const store::Collection old = operations.collection_of(entry);
    rebuild_from(old, {{0, old.size()}});
  } else if (entry.revision() != nullptr) {
    revision_ = entry.revision()->shared_from_this();
    edits_before_ = revision_->edits().size();
  } else {
    revision_ = operations.spare_revision();
    entry ? revision_->start_from(key, *entry.item()) : revision_->start_empty(type);
  }
}

Editor::~Editor() { give_up_revision(); }

void Editor::give_up_revision() {
  if (edits_before_) {
    revision_->rewind(*std::exchange(edits_before_, std::nullopt));
    operations_.transaction()->note_memory(*revision_);
  }
  if (revision_ && revision_->memory() > kMostSpareMemory) {
    std::ranges::replace(operations_.revisions_, revision_, std::shared_ptr<Revision>());
  }
}

void Editor::rebuild_from(const store::Collection& old, std::initializer_list<Range> ranges) {
  std::shared_ptr<Revision> copy = operations_.spare_revision();
  copy->start_empty(old.type());
  for (const Range& range : ranges) copy->put_all(old, range.first, range.count);
  give_up_revision();
  revision_ = std::move(copy);
}

// A copy needs room beside the old collection, since no key should be evicted for a removal.
uint64_t Editor::most_bytes_in_copy() const {
  const store::Keyspace& keyspace = operations_.keyspace_;
  const uint64_t maxmemory = keyspace.maxmemory();
  const uint64_t free = maxmemory - std::min(keyspace.used_memory(), maxmemory);
  // It may also use half of the sixteenth that the segment has beyond maxmemory. But a write that
  // is about as large as its partition's limit would be refused.
  const store::Partitions& partitions = keyspace.partitions();
  const uint64_t room =
      std::min(free + maxmemory / 32, partitions.limit(partitions.of(key_.database)) / 8 * 7);
  // Size classes and nodes add up to a quarter.
  const uint64_t most = std::min(room / 5 * 4 / copies_of_names(), Revision::kMaxEditBytes);
  // A transaction's earlier writes will need their share of both the room and the limit on edits.
  const Transaction* transaction = operations_.transaction();
  return most - std::min(transaction != nullptr ? transaction->bytes() : 0, most);
}

// Copying a few members that stay is quicker than removing the many that go.
bool Editor::should_copy(size_t going, std::initializer_list<Range> staying) const {
  if (going <= std::max(revision_->size() / 2, kFewRemovals) ||
      revision_->fault() != Revision::Fault::kNone) {
    return false;
  }
  const uint64_t worthwhile = std::max(going * kBytesCopiedInARemoval, revision_->kept_bytes() / 2);
  const uint64_t most = std::min(worthwhile / copies_of_names(), most_bytes_in_copy());
  // The members that stay may be far larger than the others, so an average will not do.
  uint64_t bytes = 0;
  const store::Collection::Visit add = [&](const store::Member& member) {
    bytes += Revision::bytes_of_edit(member.name.size(), member.value.size());
    return bytes <= most;
  };
  for (const Range& range : staying) {
    revision_->for_each(range.first, range.count, store::Collection::Direction::kForward, add);
  }
  return bytes <= most;
}

void Editor::remove_range(size_t first, size_t count) {
  const Range before{0, first};
  const Range after{first + count, revision_->size() - first - count};
  if (should_copy(count, {before, after})) return rebuild_from(*revision_, {before, after});
  revision_->remove_range(first, count);
}

void Editor::keep_range(size_t first, size_t count) {
  const Range kept{first, count};
  if (should_copy(revision_->size() - count, {kept})) return rebuild_from(*revision_, {kept});
  revision_->remove_range(first + count, revision_->size() - first - count);
  revision_->remove_range(0, first);
}

std::optional<Reply> Editor::fault_under(const store::Key& key) const {
  const auto too_large = [](std::string_view message) {
    return failure(Status::kTooLarge, message);
  };
  switch (revision_->fault()) {
    case Revision::Fault::kNameTooLong:
      return too_large("a field or a member may have 64 KiB; use a hash of it");
    case Revision::Fault::kValueTooLong:
      return too_large("a hash's value or a list's element may have 64 MiB; split it up");
    case Revision::Fault::kTooManyMembers:
      return too_large("a collection may have 2147483647 members; split it up");
    case Revision::Fault::kHashClash:
      return too_large("too many of the collection's members have the same hash; use other names");
    case Revision::Fault::kNone:
      if (revision_->bytes_to_record(key) <= Revision::kMaxEditBytes ||
          !operations_.durability_.keeps_journal()) {
        return std::nullopt;
      }
      return too_large(
          "the journal can take 200 MiB of a collection that is renamed or moved; copy it in "
          "parts");
    case Revision::Fault::kTooManyEdits: break;
  }
  return too_large("one command may write 200 MiB of a collection's members; do it in parts");
}

store::Change Editor::change_for(const store::Event& event) {
  edits_before_.reset();
  const bool is_empty = revision_->size() == 0;
  return {.kind = is_empty ? store::Change::kRemove : store::Change::kPut,
          .cause = is_empty && is_new_ ? store::Cause::kDelete : store::Cause::kEdit,
          .key = key_,
          .deadline = is_empty ? shm::kNoDeadline : deadline_,
          .revision = revision_.get(),
          .event = &event};
}

Reply Editor::commit(const store::Event& event, std::span<const store::Key> sources) {
  if (const std::optional<Reply> fault = fault_under(key_)) return *fault;
  store::Change change = change_for(event);
  return operations_.commit({&change, 1}, sources);
}

Reply Editor::commit(Editor& first, const store::Event& first_event, Editor& second,
                     const store::Event& second_event) {
  for (const Editor* each : {&first, &second}) {
    if (const std::optional<Reply> fault = each->fault_under(each->key_)) return *fault;
  }
  std::array batch{first.change_for(first_event), second.change_for(second_event)};
  return first.operations_.commit(batch, {&second.key_, 1});
}

}  // namespace larder::commands
