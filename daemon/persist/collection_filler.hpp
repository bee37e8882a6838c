#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "daemon/persist/filler.hpp"

namespace larder::persist {

// Puts collections into a cache that no client uses yet, a few members at a time. A collection that
// is evicted or stops fitting part way stays absent, and its remaining members are ignored.
//
// Call start() or resume(), then add() for each member, and then pause(). The key's bytes must stay
// valid until pause() returns.
class CollectionFiller {
 public:
  // Stores a change as Filler::put() does, but returns whether loading can go on. add() and pause()
  // pass that result on.
  using Put = std::function<bool(const store::Change&)>;

  CollectionFiller(Filler& filler, Put put) : filler_(filler), put_(std::move(put)) {}

  // Begins a new collection, which replaces whatever the key holds. `change` has its deadline and
  // access word, and `memory` is about what it will take once complete.
  void start(const store::Change& change, shm::Type type, uint64_t memory);
  // Continues a collection that was started earlier. Unless `counts_as_write`, the collection
  // keeps its access word.
  void resume(const store::Key& key, shm::Type type, bool counts_as_write);
  bool takes_members() const { return takes_members_; }
  // `edit` must not be a removal.
  bool add(const store::Edit& edit);
  bool pause();
  void remove(const store::Key& key);

 private:
  // A collection that was started but has no member yet. The keyspace cannot hold an empty
  // collection, so it is remembered here.
  struct Empty {
    shm::Type type;
    int64_t deadline;
    std::optional<shm::Access> access;
  };

  static std::string name_of(const store::Key& key) {
    return std::string(1, static_cast<char>(key.database)).append(key.bytes);
  }

  Filler& filler_;
  store::Keyspace& keyspace_ = filler_.keyspace();
  const Put put_;
  std::unordered_map<std::string, Empty> empty_;

  // These describe the collection that is being filled.
  bool takes_members_ = false;
  store::Change change_;
  store::Revision revision_{keyspace_.heap()};
  std::optional<shm::Access> kept_access_;
  bool counts_as_write_ = false;
};

}  // namespace larder::persist
