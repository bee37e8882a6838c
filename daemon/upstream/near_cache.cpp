#include "daemon/upstream/near_cache.hpp"

#include <fmt/format.h>

#include "daemon/upstream/forwarder.hpp"
#include "daemon/upstream/pattern_walk.hpp"

namespace larder::upstream {

Result<> assign_databases(store::Keyspace& keyspace, std::span<const config::Upstream> upstreams) {
  const auto is_wanted = [&](int database) {
    return std::ranges::any_of(upstreams, [&](const auto& each) { return each.covers(database); });
  };
  for (int database = 0; database < shm::kDatabases; ++database) {
    if (is_wanted(database) && !keyspace.holds_copies(database) &&
        keyspace.dict(database).size() != 0) {
      return Error{fmt::format(
          "database {0} has keys of its own, which an upstream would displace; choose another, or "
          "start without that [[upstream]] and run larder-cli -n {0} flushdb",
          database)};
    }
  }
  for (int database = 0; database < shm::kDatabases; ++database) {
    const bool wanted = is_wanted(database);
    if (wanted == keyspace.holds_copies(database)) continue;
    if (!wanted) keyspace.clear(database);
    keyspace.set_fresh_until(database, wanted ? shm::kNeverFresh : shm::kNoUpstream);
  }
  return {};
}

NearCache::NearCache(EventLoop& loop, commands::Commands& commands, config::Upstream settings,
                     Certificates certificates)
    : commands_(commands),
      keyspace_(commands.engine().keyspace()),
      settings_(std::move(settings)),
      link_(loop, commands.engine(), settings_, std::move(certificates), *this) {
  // The last daemon may have had a longer max-stale.
  const int64_t latest = now_us() / 1000 + (settings_.max_stale + settings_.stale_if_error).count();
  for (int database = 0; database < shm::kDatabases; ++database) {
    if (!settings_.covers(database)) continue;
    copies_.emplace_back(shared_, database);
    keyspace_.set_fresh_until(database, std::min(keyspace_.fresh_until(database), latest));
    commands_.router().set_upstream(database, this);
    commands_.engine().evictor().tracker().on_read[database] = [this, database](uint64_t hash) {
      hot_keys_.on_hit(database, hash);
    };
  }
  keyspace_.add_listener(*this);
}

NearCache::~NearCache() {
  for (const Copies& copies : copies_) {
    commands_.router().set_upstream(copies.database(), nullptr);
    commands_.engine().evictor().tracker().on_read[copies.database()] = nullptr;
  }
  keyspace_.remove_listener(*this);
}

void NearCache::step(int64_t now_us) {
  if (!next_turn_.empty()) {
    commands_.engine().begin_batch();
    for (const auto& work : std::exchange(next_turn_, {})) work();
  }
  hot_keys_.step(now_us);
  link_.step(now_us);
  for (Copies& copies : copies_) copies.step();
}

int64_t NearCache::due_us() const {
  return !next_turn_.empty() || std::ranges::any_of(copies_, &Copies::has_work) ? 0
                                                                                : link_.due_us();
}

void NearCache::reset_statistics() {
  for (Copies& copies : copies_) copies.statistics = {};
  invalidations_ = hot_keys_.touched = 0;
}

// ---- Staying fresh ----

bool NearCache::is_fresh(int database) const {
  return now_us() / 1000 < keyspace_.fresh_until(database);
}

bool NearCache::is_confirmed() const {
  return now_us() / 1000 + settings_.stale_if_error.count() <
         keyspace_.fresh_until(copies_.front().database());
}

std::string NearCache::unavailability() const {
  return failure_of({Outcome::kNotSent, link_.silence()}, /*writes=*/false).message;
}

std::optional<int64_t> NearCache::unconfirmed_us() const {
  const int64_t confirmed_us = link_.confirmed_us();
  return confirmed_us != 0 ? std::optional(now_us() - confirmed_us) : std::nullopt;
}

void NearCache::on_confirmed(int64_t time_us) {
  for (Copies& copies : copies_) copies.confirm(time_us);
}

void NearCache::on_changed(std::string_view key) {
  ++invalidations_;
  for (Copies& copies : copies_) copies.invalidate(key);
}

void NearCache::on_untracked(const SlotSet& slots) {
  for (Copies& copies : copies_) copies.drop_slots(slots);
}

void NearCache::on_command_list(const Value& list) {
  catalog_.load(list);
  shared_.has_field_ttls = catalog_.has("hpttl");
}

void NearCache::on_commit(std::span<const store::Change> batch) {
  for (const store::Change& change : batch) {
    if (settings_.covers(change.key.database)) copies_in(change.key.database).on_change(change);
  }
}

void NearCache::void_leases(std::string_view key) {
  if (commands_.leases().size() == 0) return;
  for (const Copies& copies : copies_) {
    commands_.leases().cancel(keyspace_.key(copies.database(), key));
  }
}

void NearCache::void_all_leases() {
  for (const Copies& copies : copies_) commands_.leases().end_all(copies.database());
}

void NearCache::drop(std::string_view key) {
  for (Copies& copies : copies_) copies.drop(key);
}

void NearCache::drop_all() {
  for (Copies& copies : copies_) copies.drop_all();
}

// ---- Requests ----

void NearCache::fetch(const store::Key& key, Done done) {
  copies_in(key.database).fetch(key.bytes, std::move(done));
}

void NearCache::fetch_collection(const store::Key& key, shm::Type type) {
  copies_in(key.database).fetch_collection(key.bytes, type);
}

bool NearCache::knows_absence(const store::Key& key) {
  return copies_in(key.database).knows_absence(key.bytes);
}

void NearCache::ask(int database, Words words, commands::OnValue done) {
  ++copies_in(database).statistics.forwarded;
  link_.send(
      {.database = database,
       .slot = slot_of(words[1]),
       .commands = {Command(words.begin(), words.end())},
       .connection = [](Node& node) { return &node.for_long_values(); },
       .done = [done = std::move(done)](
                   Outcome outcome) { done(reply_of(std::move(outcome), /*writes=*/false)); }});
}

void NearCache::delete_matching(int database, commands::KeyFilter filter,
                                std::function<void()> on_progress, commands::OnValue done) {
  std::make_shared<PatternWalk>(*this, database, std::move(filter), std::move(on_progress),
                                std::move(done))
      ->start();
}

std::shared_ptr<commands::Forwarder> NearCache::open(commands::Client& client) {
  return std::make_shared<Forwarder>(*this, client);
}

}  // namespace larder::upstream
