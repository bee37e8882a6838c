#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "daemon/persist/filler.hpp"

namespace larder::persist {

// Puts collections into a cache that no client has yet, a few members at a time. One that is
// evicted or does not fit meanwhile stays absent, whatever members come for it later.
//
// Members are added between start() or resume(), and pause(). The key's bytes last that long.
class CollectionFiller {
 public:
  // As Filler::put(), but it returns whether the filling can go on. So do add() and pause().
  using Put = std::function<bool(const store::Change&)>;

  CollectionFiller(Filler& filler, Put put) : filler_(filler), put_(std::move(put)) {}

  // A new collection takes the key's place. `change` has its deadline and access word, and `memory`
  // is about what it will take in the end.
  void start(const store::Change& change, shm::Type type, uint64_t memory);
  // Goes on with one that was started. Unless `counts_as_write`, it keeps its access word.
  void resume(const store::Key& key, shm::Type type, bool counts_as_write);
  bool takes_members() const { return takes_members_; }
  // `edit` removes nothing.
  bool add(const store::Edit& edit);
  bool pause();
  void remove(const store::Key& key);

 private:
  // A collection that was started and has had no member yet, which the keyspace cannot hold.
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

  // Of the collection in hand.
  bool takes_members_ = false;
  store::Change change_;
  store::Revision revision_{keyspace_.heap()};
  std::optional<shm::Access> kept_access_;
  bool counts_as_write_ = false;
};

}  // namespace larder::persist
