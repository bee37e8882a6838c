#include "daemon/persist/collection_filler.hpp"

namespace larder::persist {
namespace {

// Until a commit ends, the nodes that it replaces take room beside their copies. A commit of this
// size fits in what the segment has beyond maxmemory, so nothing is evicted for the copies.
constexpr size_t kBytesInACommit = 128 << 10;

}  // namespace

void CollectionFiller::start(const store::Change& change, shm::Type type, uint64_t memory) {
  remove(change.key);
  // Otherwise it would evict every other key before it turned out to be too large.
  if (filler_.passes_over(change, memory)) return;
  takes_members_ = true;
  counts_as_write_ = false;
  kept_access_.reset();
  change_ = change;
  revision_.start_empty(type);
}

void CollectionFiller::resume(const store::Key& key, shm::Type type, bool counts_as_write) {
  takes_members_ = false;
  counts_as_write_ = counts_as_write;
  kept_access_.reset();
  change_ = {.cause = store::Cause::kLoad, .key = key};
  if (const store::Slot slot = keyspace_.find(key)) {
    const shm::ItemView head = keyspace_.view(slot);
    // The write that changed the key's type was lost in a gap of the journal, so neither the stored
    // value nor these edits are right.
    if (head.type() != type) return remove(key);
    change_.deadline = head.deadline();
    if (!counts_as_write) kept_access_ = head.access();
    revision_.start_from(key, head);
    takes_members_ = true;
  } else if (const auto found = empty_.extract(name_of(key));
             found && found.mapped().type == type) {
    change_.deadline = found.mapped().deadline;
    change_.access = found.mapped().access;
    revision_.start_empty(type);
    takes_members_ = true;
  }
}

bool CollectionFiller::add(const store::Edit& edit) {
  if (!takes_members_) return true;
  revision_.apply(edit);
  if (revision_.memory() < kBytesInACommit) return true;
  if (!pause()) return false;
  resume(store::Key(change_.key), revision_.type(), counts_as_write_);
  return true;
}

bool CollectionFiller::pause() {
  if (!std::exchange(takes_members_, false)) return true;
  if (revision_.fault() != store::Revision::Fault::kNone) {
    filler_.count_dropped();
    remove(change_.key);
    return true;
  }
  if (revision_.size() == 0) {
    empty_[name_of(change_.key)] = {revision_.type(), change_.deadline, change_.access};
  }
  if (revision_.edits().empty()) return true;

  const uint64_t evicted = keyspace_.statistics().evicted;
  change_.revision = &revision_;
  if (!put_(change_)) return false;
  // Restore the access word only if nothing was evicted. An eviction may have moved this key in the
  // policy's queues, and the present word then records its new place.
  if (kept_access_ && keyspace_.statistics().evicted == evicted) {
    if (const store::Slot slot = keyspace_.find(change_.key)) {
      keyspace_.set_access(slot, *kept_access_);
    }
  }
  return true;
}

void CollectionFiller::remove(const store::Key& key) {
  takes_members_ = false;
  if (!empty_.empty()) empty_.erase(name_of(key));
  if (const store::Slot slot = keyspace_.find(key)) {
    keyspace_.remove(key.database, slot, store::Cause::kLoad);
  }
}

}  // namespace larder::persist
