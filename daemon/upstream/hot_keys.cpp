#include "daemon/upstream/hot_keys.hpp"

#include "base/log.hpp"

namespace larder::upstream {
namespace {

// Redis's LRU clock counts seconds.
constexpr int64_t kIntervalUs = 1'000'000;
constexpr size_t kMaxKeysAtOnce = 4096;
constexpr size_t kMaxBytesAtOnce = 1 << 20;
constexpr size_t kMaxQueued = size_t{1} << 18;

}  // namespace

void HotKeys::enqueue(int database, uint64_t hash) {
  if (queue_.size() < kMaxQueued && queued_.insert(hash + database).second) {
    queue_.push_back({database, hash});
  }
}

void HotKeys::touch_some(int64_t now_us) {
  next_us_ = now_us + kIntervalUs;
  if (under_way_ != 0 || !link_.up() || denied_ == link_.connects()) return;
  recent_ = {};
  std::map<std::pair<int, int>, Command> by_slot;
  std::string scratch;
  for (size_t keys = 0, bytes = 0;
       !queue_.empty() && keys < kMaxKeysAtOnce && bytes < kMaxBytesAtOnce; ++keys) {
    const auto [database, hash] = queue_.front();
    queue_.pop_front();
    queued_.erase(hash + database);
    const store::Slot copy = keyspace_.dict(database).find_hash(hash);
    if (!copy) continue;
    const std::string_view key = keyspace_.view(copy).key(scratch);
    Command& command = by_slot[{database, link_.is_cluster() ? slot_of(key) : 0}];
    if (command.empty()) command.emplace_back("TOUCH");
    command.emplace_back(key);
    bytes += key.size();
  }
  for (auto& [place, command] : by_slot) send(place.first, place.second, std::move(command));
}

void HotKeys::send(int database, int slot, Command command) {
  const size_t keys = command.size() - 1;
  ++under_way_;
  link_.send({.database = database,
              .slot = slot,
              .commands = {std::move(command)},
              .connection = [database](Node& node) { return &node.for_commands(database); },
              .done =
                  [this, keys](const Outcome& outcome) {
                    --under_way_;
                    if (outcome.kind == Outcome::kAnswered) touched += keys;
                    if (!outcome.error.starts_with("NOPERM")) return;
                    if (std::exchange(denied_, link_.connects()) == link_.connects()) return;
                    log::warning(
                        "the upstream refuses TOUCH, so it may evict the keys that are read most; "
                        "give its user +touch");
                  }});
}

}  // namespace larder::upstream
