// Tells the upstream which of its keys are read here. It never sees a local hit, so its LRU or LFU
// would otherwise evict the hottest keys first.
#pragma once

#include <deque>
#include <unordered_set>

#include "daemon/upstream/link.hpp"

namespace larder::upstream {

class HotKeys {
 public:
  HotKeys(store::Keyspace& keyspace, Link& link) : keyspace_(keyspace), link_(link) {}

  void on_hit(int database, uint64_t hash) {
    const uint64_t name = hash + database;
    if (std::exchange(recent_[name % recent_.size()], name) != name) enqueue(database, hash);
  }
  void step(int64_t now_us) {
    if (now_us >= next_us_) touch_some(now_us);
  }

  uint64_t touched = 0;

 private:
  struct Hit {
    int database;
    uint64_t hash;
  };

  void enqueue(int database, uint64_t hash);
  void touch_some(int64_t now_us);
  void send(int database, int slot, Command command);

  store::Keyspace& keyspace_;
  Link& link_;
  // A key is in the queue at most once, so even if there are too many for one round, each
  // key gets its turn.
  std::deque<Hit> queue_;
  std::unordered_set<uint64_t> queued_;  // hash plus database
  // Recently queued names, which spare most hits a search of `queued_`.
  std::array<uint64_t, 4096> recent_{};
  size_t under_way_ = 0;
  int64_t next_us_ = 0;
  uint64_t denied_ = 0;  // Link::connects(), when TOUCH was last refused
};

}  // namespace larder::upstream
