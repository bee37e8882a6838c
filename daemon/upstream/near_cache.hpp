// One [[upstream]]: its link, and the copies in each of its databases.
#pragma once

#include "daemon/upstream/catalog.hpp"
#include "daemon/upstream/copies.hpp"
#include "daemon/upstream/hot_keys.hpp"

namespace larder::upstream {

// Makes exactly these databases hold copies, before anything is saved or served. It changes nothing
// if one of them has keys of its own.
Result<> assign_databases(store::Keyspace& keyspace, std::span<const config::Upstream> upstreams);

class NearCache final : public commands::Upstream, private Link::Listener, private store::Listener {
 public:
  NearCache(EventLoop& loop, commands::Commands& commands, config::Upstream settings,
            Certificates certificates);
  ~NearCache() override;

  const config::Upstream& settings() const override { return settings_; }
  bool is_fresh(int database) const override;
  std::string unavailability() const override;
  void fetch(const store::Key& key, Done done) override;
  void fetch_collection(const store::Key& key, shm::Type type) override;
  bool knows_absence(const store::Key& key) override;
  void ask(int database, Words words, commands::OnValue done) override;
  void delete_matching(int database, commands::KeyFilter filter, std::function<void()> on_progress,
                       commands::OnValue done) override;
  void on_next_turn(std::function<void()> work) override { next_turn_.push_back(std::move(work)); }
  void on_hit(const store::Key& key) override { hot_keys_.on_hit(key.database, key.hash); }
  const commands::Command* describe(Words words) const override { return catalog_.find(words); }
  std::shared_ptr<commands::Forwarder> open(commands::Client& client) override;

  // On every turn of the loop, which may sleep until due_us().
  void step(int64_t now_us);
  int64_t due_us() const;

  // ---- For forwarders. The upstream's invalidations do not name a database, so nor do these. ----

  void void_leases(std::string_view key);
  void void_all_leases();
  void drop(std::string_view key);
  void drop_all();
  Copies::Shared& shared() { return shared_; }

  // ---- For INFO ----

  Link& link() { return link_; }
  std::deque<Copies>& databases() { return copies_; }
  Copies& copies_in(int database) { return copies_[copies_.size() == 1 ? 0 : database]; }
  // Whether the copies are within max-stale, with no help from stale-if-error.
  bool is_confirmed() const;
  // How stale a copy could be. Nothing until the link has first been up.
  std::optional<int64_t> unconfirmed_us() const;
  uint64_t invalidations() const { return invalidations_; }
  uint64_t touched() const { return hot_keys_.touched; }
  void reset_statistics();

 private:
  void on_changed(std::string_view key) override;
  void on_all_changed() override { drop_all(); }
  void on_untracked(const SlotSet& slots) override;
  void on_confirmed(int64_t time_us) override;
  void on_command_list(const Value& list) override;
  void on_commit(std::span<const store::Change> batch) override;

  int64_t now_us() const { return commands_.engine().clock().monotonic_us(); }

  commands::Commands& commands_;
  store::Keyspace& keyspace_;
  const config::Upstream settings_;
  Catalog catalog_{commands_.table()};
  Link link_;
  Copies::Shared shared_{commands_, settings_, link_};
  std::deque<Copies> copies_;
  HotKeys hot_keys_{keyspace_, link_};
  std::vector<std::function<void()>> next_turn_;
  uint64_t invalidations_ = 0;
};

}  // namespace larder::upstream
