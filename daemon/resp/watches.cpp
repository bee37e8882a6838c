#include "daemon/resp/watches.hpp"

namespace larder::resp {
namespace {

using store::Change;

// About what the containers add to a key.
constexpr size_t kOverhead = 256;

}  // namespace

void Watches::watch(Watcher& watcher, const store::Key& key) {
  // Look the key up before watching it, so that deleting a key which has already expired does
  // not trip this watcher.
  const bool exists = static_cast<bool>(keyspace_.find(key));
  Watched& watched = watched_[key.database][std::string(key.bytes)];
  watched_keys_ += size_t{watched.watchers.empty()};
  watched.exists = exists;
  if (!watched.watchers.insert(&watcher).second) return;
  watcher.keys.emplace_back(key.database, key.bytes);
  watcher.bytes += 2 * key.bytes.size() + kOverhead;
}

void Watches::unwatch(Watcher& watcher) {
  for (const auto& [database, key] : watcher.keys) {
    const auto found = watched_[database].find(key);
    found->second.watchers.erase(&watcher);
    if (!found->second.watchers.empty()) continue;
    watched_[database].erase(found);
    --watched_keys_;
  }
  watcher = {};
}

bool Watches::tripped(Watcher& watcher) {
  for (const auto& [database, key] : watcher.keys) keyspace_.find(keyspace_.key(database, key));
  return watcher.tripped;
}

void Watches::on_commit(std::span<const Change> batch) {
  if (watched_keys_ == 0) return;
  for (const Change& change : batch) {
    if (!change.had_effect()) continue;
    if (change.kind == Change::kSwap) on_replaced(change.other_database);
    if (change.kind == Change::kSwap || change.kind == Change::kClear) {
      on_replaced(change.key.database);
      continue;
    }
    StringMap<Watched>& keys = watched_[change.key.database];
    const auto found = keys.empty() ? keys.end() : keys.find(change.key.bytes);
    if (found == keys.end()) continue;
    for (Watcher* watcher : found->second.watchers) watcher->tripped = true;
  }
}

void Watches::on_replaced(int database) {
  for (const auto& [key, watched] : watched_[database]) {
    if (!watched.exists && !keyspace_.dict(database).find(key, keyspace_.key(database, key).hash)) {
      continue;
    }
    for (Watcher* watcher : watched.watchers) watcher->tripped = true;
  }
}

}  // namespace larder::resp
