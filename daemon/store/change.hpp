// What the keyspace is asked to do, and then tells its listeners it has done.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "base/long_bytes.hpp"
#include "daemon/store/partitions.hpp"
#include "shm/access.hpp"
#include "shm/segment.hpp"

namespace larder::store {

class Revision;

// From Keyspace::key(). The bytes belong to the caller, and never lie in the segment.
struct Key {
  int database = 0;
  std::string_view bytes;
  uint64_t hash = 0;
};

enum class Cause : uint8_t {
  kSet,
  kSetValue,  // the deadline was kept
  kIncrement,
  kIncrementFloat,
  kAppend,
  kSetRange,
  kRename,
  kMove,
  kCopy,
  kDelete,
  kExpire,  // a deadline was set
  kPersist,
  kExpired,
  kEvicted,
  kFlush,
  kSwap,
  kEdit,         // of a collection; the change has an Event
  kTransaction,  // the sum of what a transaction's commands did to the key
  kLoad,
  kFetched,      // a copy from an upstream was stored
  kInvalidated,  // a copy from an upstream was dropped
};

// What Redis's keyspace events call an edit.
struct Event {
  char event_class = 0;
  std::string_view name{};
  std::string_view second_name{};  // of a list's pop, when the push was to the same list
};

struct Change {
  enum Kind : uint8_t {
    kPut,
    kRemove,
    kDeadline,
    kClear,  // of key.database; kClear and kSwap are only reported, never requested
    kSwap,   // of key.database and other_database
  };

  Kind kind = kPut;
  Cause cause = Cause::kSet;
  Key key;
  std::string_view value{};  // never in the segment either
  int64_t deadline = shm::kNoDeadline;
  std::optional<shm::Access> access{};  // for a put; unset lets the policy decide
  // If set, a listener may keep the value by sharing this string.
  const SharedString* value_owner = nullptr;
  // If set, a put gives the key this collection in place of a value. It has members and no fault,
  // and no other change in the batch has its key. Listeners may ask it only what was edited, and
  // from which origin; they find the members in the keyspace.
  Revision* revision = nullptr;
  const Event* event = nullptr;
  int other_database = 0;
  bool existed = false;  // set by the commit

  // A key that a transaction has set and then deleted counts as changed.
  bool had_effect() const { return kind == kPut || existed || cause == Cause::kTransaction; }
};

// Hears each batch once it is committed, and must not write to the keyspace. It is not told when
// an item only moves within the segment.
class Listener {
 public:
  virtual ~Listener() = default;
  virtual void on_commit(std::span<const Change> batch) = 0;
};

// What the keyspace needs from eviction, for each of its partitions. A policy knows keys by their
// hashes, so it need not hear when compaction moves an item.
class Policy {
 public:
  enum class Scope { kNothing, kVolatileKeys, kAllKeys };

  virtual ~Policy() = default;
  virtual Scope scope(int partition) const = 0;
  bool may_evict(int partition, int64_t deadline) const {
    const Scope keys = scope(partition);
    return keys == Scope::kAllKeys ||
           (keys == Scope::kVolatileKeys && deadline != shm::kNoDeadline);
  }
  // Removes one key in scope, or spends a moment on finding one. False if there is none.
  virtual bool evict_one(int partition) = 0;

  // What it keeps for each key outside the segment. That counts toward the limits too.
  uint64_t bytes_per_key(int partition) const { return bytes_per_key_[partition]; }
  bool takes_memory() const { return takes_memory_; }

  // The access word of a new key, which may bring one along, and of one that is read or changed.
  virtual shm::Access on_insert(const Key& key, std::optional<shm::Access> brought) = 0;
  virtual shm::Access on_access(shm::Access access) = 0;
  virtual shm::Access on_overwrite(shm::Access access) = 0;

 protected:
  std::array<uint64_t, kPartitions> bytes_per_key_{};
  bool takes_memory_ = false;  // whether any of those is not 0
};

}  // namespace larder::store
