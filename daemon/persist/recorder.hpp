// Turns committed changes into the journal's records.
#pragma once

#include <string>
#include <unordered_set>

#include "base/long_bytes.hpp"
#include "daemon/persist/environment.hpp"
#include "daemon/store/keyspace.hpp"
#include "disk/format.hpp"

namespace larder::persist {

// Records that are to be loaded all or none.
struct Frame {
  std::string records;
  // The last record's value, if it is long. It is left for the disk thread to copy.
  SharedBytes tail{};
  bool has_collections = false;

  size_t size() const { return records.size() + tail.bytes.size(); }
};

class Recorder {
 public:
  Recorder(const Limits& limits, const store::Keyspace& keyspace)
      : limits_(limits), keyspace_(keyspace) {}

  bool is_kept(const store::Change& change) const {
    return !keyspace_.holds_copies(change.key.database);
  }
  disk::Record order_record() const {
    return {.kind = disk::Record::kOrder, .word = keyspace_.segment().order};
  }
  // Appends the records of a batch that has just been committed. `frame` must have no tail yet.
  // While the journal is overloaded, no collection is recorded whole just because of a gap, since a
  // few dozen small writes could then add enough to make the journal fail.
  void append(std::span<const store::Change> batch, Frame& frame, bool is_overloaded = false);

  // After a gap the files may lack changes, so a collection's edits could be replayed onto an
  // outdated version of it. Until the gap is closed, the first change to each collection therefore
  // records the whole collection.
  void begin_gap();
  void close_gap();
  // Whether the files may lack a change to the key's collection.
  bool may_lack(const store::Key& key) const {
    return follows_gap_ && !whole_since_gap_.contains(name_of(key));
  }

 private:
  uint64_t name_of(const store::Key& key) const {
    return key.hash * shm::kDatabases + keyspace_.table_of(key.database);
  }
  disk::Record record_of(const store::Change& change) const;
  void append_collection(const store::Change& change, std::string& records);
  bool records_whole(const store::Change& change, uint64_t memory);
  void note_whole(const store::Key& key);

  const Limits& limits_;
  const store::Keyspace& keyspace_;
  bool follows_gap_ = false;
  std::unordered_set<uint64_t> whole_since_gap_;  // by name_of()
  // How many more bytes of collections this batch may record whole because the files may lack them.
  uint64_t spare_bytes_ = 0;
};

}  // namespace larder::persist
