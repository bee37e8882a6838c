// WATCH. It listens to the keyspace, so a write trips it whichever front made it.
#pragma once

#include <array>
#include <string>
#include <unordered_set>
#include <vector>

#include "base/string_map.hpp"
#include "daemon/store/keyspace.hpp"

namespace larder::resp {

// One client's watched keys.
struct Watcher {
  std::vector<std::pair<int, std::string>> keys;
  size_t bytes = 0;
  bool tripped = false;
};

class Watches final : private store::Listener {
 public:
  explicit Watches(store::Keyspace& keyspace) : keyspace_(keyspace) {
    keyspace.add_listener(*this);
  }
  ~Watches() override { keyspace_.remove_listener(*this); }

  void watch(Watcher& watcher, const store::Key& key);
  void unwatch(Watcher& watcher);
  // Whether any of its keys has changed or expired.
  bool tripped(Watcher& watcher);

 private:
  struct Watched {
    std::unordered_set<Watcher*> watchers;
    // Whether the key existed when it was watched. A flush or a swap trips a watch only if the key
    // exists before or after it.
    bool exists = false;
  };

  void on_commit(std::span<const store::Change> batch) override;
  void on_replaced(int database);

  store::Keyspace& keyspace_;
  std::array<StringMap<Watched>, shm::kDatabases> watched_;
  size_t watched_keys_ = 0;
};

}  // namespace larder::resp
