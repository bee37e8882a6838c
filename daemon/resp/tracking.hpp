// CLIENT TRACKING: tells clients which keys to drop from their own caches. It listens to the
// keyspace, so it hears of a change whichever front made it, and of expiry and eviction too.
//
// An invalidation too many costs a client one read, but one too few leaves it with a stale value.
// So every doubtful case sends one.
#pragma once

#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "daemon/commands/commands.hpp"
#include "daemon/resp/tracked_keys.hpp"
#include "daemon/resp/tracked_prefixes.hpp"

namespace larder::resp {

// One client's tracking.
struct Tracker {
  enum class Mode { kOff, kDefault, kOptIn, kOptOut, kBroadcast };
  using Prefixes = std::set<std::string, std::less<>>;

  bool is_on() const { return mode != Mode::kOff; }
  // The client that its invalidations go to, as Redis gives it: 0 is itself, and -1 is none.
  int redirect() const { return is_on() ? 0 : -1; }
  size_t memory() const { return prefix_memory + awaited_memory; }

  Mode mode = Mode::kOff;
  bool skips_own_writes = false;  // NOLOOP
  bool caching_given = false;     // CLIENT CACHING applies to the next command or transaction
  Prefixes prefixes;
  size_t prefix_memory = 0;
  std::vector<std::string> awaited_keys;  // of the read that an upstream has yet to answer
  size_t awaited_memory = 0;
};

class Tracking final : private store::Listener {
 public:
  explicit Tracking(commands::Commands& commands);

  // Turns it on, or changes its options and adds prefixes. False if those would pass a limit.
  bool start(Session& client, Tracker::Mode mode, bool skips_own_writes,
             const Tracker::Prefixes& prefixes);
  void stop(Session& client);

  // These three are called only for a client that has tracking on.
  void on_read(Session& client, const commands::Command& command, Words words);
  static void on_request_finished(Session& client);
  static void on_late_reply_written(Session& client);

  void release_spare_memory() { keys_.free_some(); }

  size_t clients() const { return clients_.size(); }
  size_t keys() const { return keys_.size(); }
  size_t prefixes() const { return prefixes_.size(); }

 private:
  void on_commit(std::span<const store::Change> batch) override;
  void on_change(const store::Change& change);
  void track(Session& client, const store::Key& key);
  // Null if that client has left, or no longer tracks the keys that it reads.
  Session* find_reader(uint64_t id) const;

  store::Keyspace& keyspace_;
  const commands::Router& router_;
  std::unordered_map<uint64_t, Session*> clients_;  // by id
  TrackedKeys keys_;
  TrackedPrefixes prefixes_;
};

}  // namespace larder::resp
