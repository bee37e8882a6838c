// One database's copies of its upstream's keys: fetched once, and dropped when they change.
#pragma once

#include "base/string_map.hpp"
#include "daemon/commands/commands.hpp"
#include "daemon/upstream/expiring_keys.hpp"
#include "daemon/upstream/failure.hpp"
#include "daemon/upstream/waiting_copies.hpp"

namespace larder::upstream {

class Copies {
 public:
  using Done = commands::Upstream::Done;

  // What the databases of one upstream share.
  struct Shared {
    commands::Commands& commands;
    const config::Upstream& settings;
    Link& link;
    size_t string_fetches = 0;  // under way
    size_t collection_fetches = 0;
    uint64_t denied_ranges = 0;  // Link::connects(), when GETRANGE was last refused
    bool has_field_ttls = false;
    bool has_warned_of_collections = false;

    Failure failure_of(const Outcome& outcome, bool writes) const;
  };

  struct Statistics {
    uint64_t fetches = 0;
    uint64_t shared_fetches = 0;  // misses that waited for another's fetch
    uint64_t absent_hits = 0;
    uint64_t forwarded = 0;
    uint64_t drops = 0;  // of every copy at once
  };

  Copies(Shared& shared, int database);

  // copies.cpp
  // Gives the value and deadline of a string that has no copy.
  void fetch(std::string_view key, Done done);
  bool knows_absence(std::string_view key);
  // collection_copies.cpp. Makes a copy in the background, if the key is small enough.
  void fetch_collection(std::string_view key, shm::Type type);

  // Called after a write through this daemon. It also voids any fetch under way, which the upstream
  // may have run before the write.
  void drop(std::string_view key);
  // Called for an invalidation from the upstream. The upstream answers in order, so a fetch whose
  // reply is still to come has the newer value, and stays valid.
  void invalidate(std::string_view key);
  void drop_all();
  void drop_slots(const SlotSet& slots);
  void confirm(int64_t time_us);
  void on_change(const store::Change& change);

  void step() { waiting_copies_.step(); }
  bool has_work() const { return !waiting_copies_.empty(); }
  int database() const { return database_; }

  Statistics statistics;

 private:
  struct Fetch {
    std::string key;
    int64_t began_us;
    int64_t began_ms;
    std::vector<Done> waiters{};
    bool has_reply = false;
    bool is_tracked = true;  // so far
  };
  // The fetches under way whose keys have not changed since they began. A fetch that has been
  // removed from here still answers its waiters, but takes no new waiters and leaves no copy.
  using Fetches = StringMap<std::shared_ptr<Fetch>>;
  using OnOutcome = std::function<void(Outcome)>;

  // copies.cpp
  std::shared_ptr<Fetch> begin(Fetches& fetches, std::string_view key);
  static bool may_keep(const Fetches& fetches, const Fetch& fetch);
  // Takes the fetch off the list, and returns whether it may leave a copy.
  static bool end(Fetches& fetches, const Fetch& fetch);
  void send(const std::shared_ptr<Fetch>& fetch, std::vector<Command> commands,
            std::function<Connection*(Node&)> connection, OnOutcome done);
  void send_tracked(const std::shared_ptr<Fetch>& fetch, std::vector<Command> commands,
                    OnOutcome done);
  void send_long(const std::shared_ptr<Fetch>& fetch, std::vector<Command> commands,
                 OnOutcome done);
  void fetch_start(const std::shared_ptr<Fetch>& fetch);
  void on_start(const std::shared_ptr<Fetch>& fetch, Outcome outcome, size_t most);
  void on_fetched(const Fetch& fetch, Outcome outcome);
  void remember_absence(const Fetch& fetch);
  void drop_settled(std::string_view key);
  bool denies_ranges() const { return shared_.denied_ranges == shared_.link.connects(); }
  int64_t now_us() const { return shared_.commands.engine().clock().monotonic_us(); }

  // collection_copies.cpp
  struct CollectionFetch;
  void on_measured(const CollectionFetch& fetch, const Outcome& outcome);
  void on_members(const CollectionFetch& fetch, Outcome outcome);
  void store_collection(const CollectionFetch& fetch, const std::vector<Value>& members);
  void give_up_collection(const CollectionFetch& fetch, const Outcome& outcome);
  void end_collection(const CollectionFetch& fetch, int64_t pause_us);

  Shared& shared_;
  store::Keyspace& keyspace_;
  const int database_;
  bool is_used_;  // false until it may hold copies, so that an unused database skips invalidations
  Fetches fetches_;
  Fetches collection_fetches_;
  ExpiringKeys absences_;
  ExpiringKeys paused_collections_;
  WaitingCopies waiting_copies_;
  std::vector<uint32_t> by_slot_ = std::vector<uint32_t>(kSlots);  // how many copies
};

}  // namespace larder::upstream
