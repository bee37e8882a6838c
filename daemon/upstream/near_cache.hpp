// One database's copies of its upstream's keys: fetched once, and dropped when they change.
#pragma once

#include "base/string_map.hpp"
#include "daemon/commands/commands.hpp"
#include "daemon/upstream/absences.hpp"
#include "daemon/upstream/link.hpp"
#include "daemon/upstream/waiting_copies.hpp"

namespace larder::upstream {

// Makes exactly these databases hold copies, before anything is saved or served. It changes nothing
// if one of them has keys of its own.
Result<> assign_databases(store::Keyspace& keyspace, std::span<const config::Upstream> upstreams);

class NearCache final : public commands::Upstream,
                        private Link::InvalidationHandler,
                        private store::Listener {
 public:
  struct Statistics {
    uint64_t fetches = 0;
    uint64_t shared_fetches = 0;  // misses that waited for another's fetch
    uint64_t absent_hits = 0;
    uint64_t forwarded = 0;
    uint64_t invalidations = 0;
    uint64_t drops = 0;  // of every copy at once
  };

  NearCache(EventLoop& loop, commands::Commands& commands, config::Upstream settings);
  ~NearCache() override;

  std::string_view refusal() const override;
  void fetch(const store::Key& key, Done done) override;
  void write(const commands::Request& request, Done done) override;
  void relay(Words command, Words keys, bool writes,
             std::function<void(const Value&)> done) override;

  // On every turn of the loop, which may sleep until due_us().
  void step(int64_t now_us) {
    link_.step(now_us);
    waiting_copies_.step();
  }
  int64_t due_us() const { return waiting_copies_.empty() ? link_.due_us() : 0; }

  Link& link() { return link_; }
  const config::Upstream& settings() const { return settings_; }
  // How stale a copy could be. Nothing until the link has first been up.
  std::optional<int64_t> unconfirmed_us() const;
  const Statistics& statistics() const { return statistics_; }
  void reset_statistics() { statistics_ = {}; }

 private:
  struct Fetch {
    std::string key;
    int64_t began_us;
    int64_t began_ms;
    std::vector<Done> waiters;
  };

  void on_changed(std::string_view key) override;
  void on_all_changed() override;
  void on_confirmed(int64_t time_us, std::span<const int> moved) override;
  void on_commit(std::span<const store::Change> batch) override;

  void on_fetched(const Fetch& fetch, Outcome outcome);
  void void_leases(std::span<const std::string> keys);
  void send_write(std::vector<std::string> keys, std::vector<Command> commands,
                  std::function<void(Outcome)> done);
  void drop(std::string_view key);
  commands::Reply failure_of(const Outcome& outcome, bool writes) const;
  int64_t now_us() const { return commands_.engine().clock().monotonic_us(); }

  commands::Commands& commands_;
  store::Keyspace& keyspace_;
  const config::Upstream settings_;
  // Those under way whose keys have not changed since. Any other still answers its waiters, but
  // gains no more, and leaves no copy.
  StringMap<std::shared_ptr<Fetch>> fetches_;
  Absences absences_;
  WaitingCopies waiting_copies_{commands_.engine(), settings_.database};
  std::vector<uint32_t> copies_ = std::vector<uint32_t>(kSlots);  // by slot
  std::optional<int64_t> confirmed_us_;
  mutable std::string message_;  // of the last failure
  Statistics statistics_;
  Link link_;
};

}  // namespace larder::upstream
