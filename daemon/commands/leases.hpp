// Who is computing which key's value, and who waits for it. None of it outlives the daemon.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "daemon/commands/key_filter.hpp"
#include "daemon/commands/request.hpp"
#include "daemon/store/keyspace.hpp"

namespace larder::commands {

class Leases final : private store::Listener {
 public:
  // For one session, or for one thread, whose computations may nest.
  static constexpr size_t kMaxHeld = 10'000;
  static constexpr int64_t kMaxLengthMs = int64_t{24} * 60 * 60 * 1000;
  // A client that will wait longer asks again.
  static constexpr int64_t kMaxWaitMs = 1000;

  Leases(store::Keyspace& keyspace, const store::Clock& clock);
  ~Leases() override;

  // Answers with a miss if the lease is granted. Otherwise the answer comes when the other holder's
  // lease has ended or the wait is over, and the client should then read the key again. The answer
  // goes to `asker`, which is the client itself for a thread, and one request for a session.
  void acquire(const store::Key& key, int64_t token, const shm::LeaseTerms& terms,
               const Completion& client, Completion& asker);
  // Whether the lease still stands, which it does unless the key has been written since it was
  // granted. A lease that has overrun its time still stands; otherwise a computation that always
  // overruns would never be stored.
  bool stands(const store::Key& key, int64_t token, const Completion& client) const;
  void release(int64_t token, const Completion& client);
  // For a client that has gone.
  void release_all(const Completion& client);
  // For a delete that commits nothing, as the key is absent.
  void cancel(const store::Key& key) { end(leases_.find({key.database, key.hash})); }
  void end_all(int database);
  // Ends the leases on the keys that the filter covers, until the budget is spent. `from` is 0 at
  // first, and then what the last call gave. It gives nothing once it has seen every lease.
  std::optional<uint64_t> end_covered(int database, const KeyFilter& filter, uint64_t from,
                                      const store::Budget& budget);

  // Answers the waiters whose time has come.
  void wake(int64_t now_us) {
    if (now_us >= due_us_) wake_due(now_us);
  }
  int64_t due_us() const { return due_us_; }
  size_t size() const { return leases_.size(); }

 private:
  // Database and hash. Keys that collide would only take turns, and void each other's leases.
  using Name = std::pair<int, uint64_t>;
  using Holder = std::pair<const Completion*, int64_t>;  // with its token

  // Longer keys are not kept, so that one client's leases hold at most 10 MiB of keys.
  static constexpr size_t kMaxKeptKeySize = 1024;

  struct Waiter {
    std::weak_ptr<Completion> client;
    int64_t until_us;
  };
  struct Lease {
    // Empty if the key is too long, or shares its hash with another. Any filter then ends the
    // lease, which at worst costs one more computation.
    std::optional<std::string> key;
    std::vector<Holder> holders;  // all but the last have overrun, or been passed over
    int64_t ends_us = 0;
    std::vector<Waiter> waiters;
  };
  using Table = std::map<Name, Lease>;

  void on_commit(std::span<const store::Change> batch) override;
  void end(Table::iterator lease);
  void wake_due(int64_t now_us);

  store::Keyspace& keyspace_;
  const store::Clock& clock_;
  Table leases_;
  std::unordered_map<const Completion*, std::map<int64_t, Name>> held_;  // by client, then token
  int64_t due_us_ = INT64_MAX;
};

}  // namespace larder::commands
