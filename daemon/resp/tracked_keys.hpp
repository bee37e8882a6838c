// The keys that tracking clients have read, each with the ids of its readers. As in Redis a key is
// known by its name alone, since an invalidation does not say which database it is about.
#pragma once

#include <array>
#include <functional>
#include <list>
#include <string>
#include <unordered_map>
#include <vector>

#include "daemon/store/change.hpp"

namespace larder::resp {

class TrackedKeys {
 public:
  struct Entry {
    std::string name;
    uint64_t hash = 0;
    uint64_t generation = 0;
    std::vector<uint64_t> readers{};  // sorted; some may have left or stopped tracking
  };

  // `is_tracking` says whether the client with this id is still worth remembering.
  explicit TrackedKeys(std::function<bool(uint64_t)> is_tracking)
      : is_tracking_(std::move(is_tracking)) {}

  void add(const store::Key& key, uint64_t reader);
  // Null if the key is not tracked.
  const Entry* find(const store::Key& key);
  void remove(const Entry& entry);
  // While the table is past a limit: the key that has been in it longest. Otherwise null.
  const Entry* next_to_evict();

  // Freeing a full table at once would hold up every client, so clear() only marks the entries as
  // cleared, and free_some() frees them later.
  void clear();
  void free_some();

  size_t size() const { return entries_.size() - cleared_; }

 private:
  struct KeyHash {
    size_t operator()(const store::Key& key) const { return key.hash; }
  };
  struct SameBytes {
    bool operator()(const store::Key& one, const store::Key& other) const {
      return one.bytes == other.bytes;
    }
  };
  using Index = std::unordered_map<store::Key, std::list<Entry>::iterator, KeyHash, SameBytes>;

  Index& index_for(const store::Key& key) { return indexes_[key.hash % indexes_.size()]; }
  bool is_cleared(const Entry& entry) const { return entry.generation != generation_; }
  void add_reader(Entry& entry, uint64_t reader);

  std::function<bool(uint64_t)> is_tracking_;
  std::list<Entry> entries_;  // oldest first, so those that have been cleared come first
  // The index is split into many tables, so that rehashing any one takes no noticeable time.
  std::array<Index, 256> indexes_;
  uint64_t generation_ = 0;
  size_t cleared_ = 0;
  size_t bytes_ = 0;
};

}  // namespace larder::resp
