#include "daemon/upstream/near_cache.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "daemon/upstream/writes.hpp"

namespace larder::upstream {
namespace {

// A cluster does not tell of a key that appears in a slot that has moved, so an absence is believed
// for no longer than max-stale either.
constexpr std::chrono::microseconds kAbsenceLife = std::chrono::seconds(1);

// Errors that say "not now".
constexpr auto kPassingErrors =
    std::to_array<std::string_view>({"BUSY", "CLUSTERDOWN", "LOADING", "MASTERDOWN", "MISCONF",
                                     "NOREPLICAS", "READONLY", "TRYAGAIN"});

commands::Status status_of(std::string_view error) {
  using commands::Status;
  const std::string_view code = error.substr(0, error.find(' '));
  const auto says = [&](std::string_view part) {
    return error.find(part) != std::string_view::npos;
  };
  if (std::ranges::count(kPassingErrors, code) != 0) return Status::kUnavailable;
  if (code == "OOM") return Status::kOutOfMemory;
  if (code == "NOPERM" || says("script can't ") || says("ACL failure"))
    return Status::kPermissionDenied;
  if (says("not an integer") || says("would overflow")) return Status::kNotInteger;
  // WRONGTYPE too: programs written for the first release expect this status for it.
  return Status::kInvalidArgument;
}

}  // namespace

Result<> assign_databases(store::Keyspace& keyspace, std::span<const config::Upstream> upstreams) {
  for (const config::Upstream& each : upstreams) {
    if (keyspace.holds_copies(each.database) || keyspace.dict(each.database).size() == 0) continue;
    return Error{fmt::format(
        "database {0} has keys of its own, which an upstream would displace; choose another, or "
        "start without that [[upstream]] and run larder-cli -n {0} flushdb",
        each.database)};
  }
  for (int database = 0; database < shm::kDatabases; ++database) {
    const bool wanted = std::ranges::count(upstreams, database, &config::Upstream::database) != 0;
    if (wanted == keyspace.holds_copies(database)) continue;
    if (!wanted) keyspace.clear(database);
    keyspace.set_fresh_until(database, wanted ? shm::kNeverFresh : shm::kNoUpstream);
  }
  return {};
}

NearCache::NearCache(EventLoop& loop, commands::Commands& commands, config::Upstream settings)
    : commands_(commands),
      keyspace_(commands.engine().keyspace()),
      settings_(std::move(settings)),
      link_(loop, commands.engine(), settings_, *this) {
  // The last daemon may have had a longer max-stale.
  keyspace_.set_fresh_until(settings_.database,
                            std::min(keyspace_.fresh_until(settings_.database),
                                     now_us() / 1000 + settings_.max_stale.count()));
  keyspace_.add_listener(*this);
  commands_.router().set_upstream(settings_.database, this);
}

NearCache::~NearCache() {
  commands_.router().set_upstream(settings_.database, nullptr);
  keyspace_.remove_listener(*this);
}

// ---- Staying fresh ----

std::string_view NearCache::refusal() const {
  if (now_us() / 1000 < keyspace_.fresh_until(settings_.database)) return {};
  const std::string& failure = link_.last_failure();
  return failure_of({Outcome::kNotSent,
                     link_.up() || failure.empty() ? "it has been silent for max-stale" : failure},
                    /*writes=*/false)
      .data;
}

std::optional<int64_t> NearCache::unconfirmed_us() const {
  return confirmed_us_ ? std::optional(now_us() - *confirmed_us_) : std::nullopt;
}

void NearCache::on_confirmed(int64_t time_us, std::span<const int> moved) {
  if (!refusal().empty() || !moved.empty()) waiting_copies_.forget_all();
  const bool lapsed = !refusal().empty() && keyspace_.dict(settings_.database).size() != 0;
  if (lapsed || std::ranges::any_of(moved, [&](int slot) { return copies_[slot] != 0; })) {
    on_all_changed();
  }
  confirmed_us_ = time_us;
  keyspace_.set_fresh_until(settings_.database, time_us / 1000 + settings_.max_stale.count());
  absences_.forget_expired(time_us);
}

void NearCache::on_changed(std::string_view key) {
  ++statistics_.invalidations;
  drop(key);
}

void NearCache::on_all_changed() {
  statistics_.drops += keyspace_.dict(settings_.database).size() != 0;
  keyspace_.clear(settings_.database);
}

void NearCache::drop(std::string_view key) {
  if (const auto fetch = fetches_.find(key); fetch != fetches_.end()) fetches_.erase(fetch);
  absences_.forget(key);
  waiting_copies_.forget(key);
  const store::Key local = keyspace_.key(settings_.database, key);
  if (const store::Slot slot = keyspace_.find(local)) {
    keyspace_.remove(local.database, slot, store::Cause::kInvalidated);
  }
  commands_.leases().cancel(local);
}

void NearCache::on_commit(std::span<const store::Change> batch) {
  for (const store::Change& change : batch) {
    if (change.key.database != settings_.database) continue;
    if (change.kind == store::Change::kClear) {
      fetches_.clear();
      absences_.forget_all();
      waiting_copies_.forget_all();
      copies_.assign(kSlots, 0);
    } else {
      copies_[slot_of(change.key.bytes)] +=
          int{change.kind == store::Change::kPut} - change.existed;
    }
  }
}

// ---- Reading ----

void NearCache::fetch(const store::Key& key, Done done) {
  const int64_t began_us = now_us();
  if (absences_.contains(key.bytes, began_us)) {
    ++statistics_.absent_hits;
    return done({.status = commands::Status::kMiss});
  }
  if (const WaitingCopies::Copy* copy = waiting_copies_.find(key.bytes)) {
    return done({.deadline = copy->deadline, .data = *copy->value});
  }
  if (const auto found = fetches_.find(key.bytes); found != fetches_.end()) {
    ++statistics_.shared_fetches;
    return found->second->waiters.push_back(std::move(done));
  }
  ++statistics_.fetches;
  const auto fetch = std::make_shared<Fetch>(
      Fetch{std::string(key.bytes), began_us, keyspace_.now(), {std::move(done)}});
  fetches_[fetch->key] = fetch;
  // If the key changes between the two, an invalidation follows.
  link_.send({.slot = slot_of(key.bytes),
              .commands = {{"GET", fetch->key}, {"PTTL", fetch->key}},
              .done = [this, fetch](Outcome outcome) { on_fetched(*fetch, std::move(outcome)); }});
}

void NearCache::on_fetched(const Fetch& fetch, Outcome outcome) {
  const auto listed = fetches_.find(fetch.key);
  const bool unchanged = listed != fetches_.end() && listed->second.get() == &fetch;
  if (unchanged) fetches_.erase(listed);
  const bool keeps = unchanged && outcome.tracked;

  commands::Reply reply{.status = commands::Status::kMiss};
  WaitingCopies::Copy copy{};
  if (outcome.kind != Outcome::kAnswered) {
    reply = failure_of(outcome, /*writes=*/false);
  } else if (Value& value = outcome.replies[0]; value.kind == Value::kNil) {
    const auto life = std::min<std::chrono::microseconds>(kAbsenceLife, settings_.max_stale);
    if (keeps) absences_.remember(fetch.key, fetch.began_us + life.count());
  } else if (value.text.size() > shm::kMaxValueSize) {
    reply = kValueTooLarge;
  } else {
    copy = {std::make_shared<const std::string>(std::move(value.text)),
            deadline_from(outcome.replies[1], fetch.began_ms)};
    reply = {.deadline = copy.deadline, .data = *copy.value};
    // Whether or not there is room for a copy, the waiters get the value.
    if (keeps) waiting_copies_.store(fetch.key, copy);
  }
  for (const Done& waiter : fetch.waiters) waiter(reply);
}

// ---- Writing ----

void NearCache::write(const commands::Request& request, Done done) {
  Result<Translation> translation = translate(request, keyspace_.now());
  if (!translation) {
    return done(commands::failure(commands::Status::kInvalidArgument, translation.error().message));
  }
  if (translation->keys.empty()) return done({});
  if (translation->keys.size() > commands::kMaxUpstreamKeys) {
    return done(commands::failure(commands::Status::kTooLarge, commands::kTooManyUpstreamKeys));
  }
  if (request.op != commands::Op::kFulfil) void_leases(translation->keys);
  send_write(std::move(translation->keys), std::move(translation->commands),
             [this, interpret = std::move(translation->interpret),
              done = std::move(done)](const Outcome& outcome) {
               done(outcome.kind == Outcome::kAnswered ? interpret(outcome.replies)
                                                       : failure_of(outcome, /*writes=*/true));
             });
}

void NearCache::relay(Words command, Words keys, bool writes,
                      std::function<void(const Value&)> done) {
  auto pass_on = [this, writes, done = std::move(done)](const Outcome& outcome) {
    if (outcome.kind == Outcome::kAnswered) return done(outcome.replies[0]);
    if (outcome.kind == Outcome::kRefused) return done({Value::kError, 0, outcome.error});
    const commands::Reply failure = failure_of(outcome, writes);
    done(commands::error_reply(failure.status, fmt::format("ERR {}", failure.data)));
  };
  std::vector<Command> commands;
  commands.emplace_back(command.begin(), command.end());
  if (writes) {
    std::vector<std::string> written(keys.begin(), keys.end());
    void_leases(written);
    return send_write(std::move(written), std::move(commands), std::move(pass_on));
  }
  ++statistics_.forwarded;
  link_.send({slot_of(keys[0]), std::move(commands), /*atomic=*/false, std::move(pass_on)});
}

// Before the write goes out, or a value computed earlier could follow it there.
void NearCache::void_leases(std::span<const std::string> keys) {
  for (const std::string& key : keys) {
    commands_.leases().cancel(keyspace_.key(settings_.database, key));
  }
}

void NearCache::send_write(std::vector<std::string> keys, std::vector<Command> commands,
                           std::function<void(Outcome)> done) {
  // Sent to a silent upstream, its outcome would be unknown.
  if (link_.up() && !refusal().empty()) {
    return done({Outcome::kNotSent, "it has been silent for max-stale"});
  }
  const int slot = slot_of(keys[0]);
  const auto is_elsewhere = [&](const std::string& key) { return slot_of(key) != slot; };
  if (link_.is_cluster() && std::ranges::any_of(keys, is_elsewhere)) {
    return done({Outcome::kRefused,
                 "CROSSSLOT a cluster cannot change keys of several slots in one step; give them "
                 "one {tag}, or write them one by one"});
  }
  ++statistics_.forwarded;
  const bool atomic = commands.size() > 1;
  // The upstream's own invalidations may come after its reply, or never if the link is lost.
  link_.send({slot, std::move(commands), atomic,
              [this, keys = std::move(keys), done = std::move(done)](Outcome outcome) {
                if (outcome.kind != Outcome::kNotSent) {
                  for (const std::string& key : keys) drop(key);
                }
                done(std::move(outcome));
              }});
}

commands::Reply NearCache::failure_of(const Outcome& outcome, bool writes) const {
  if (outcome.kind == Outcome::kRefused) {
    message_ = "the upstream refuses: " + describe_error({Value::kError, 0, outcome.error});
    return commands::failure(status_of(outcome.error), message_);
  }
  const bool unknown = writes && outcome.kind == Outcome::kLost;
  message_ = fmt::format(
      "{} ({}); {}",
      unknown ? "the upstream did not confirm the write" : "the upstream is unavailable",
      outcome.error.empty() ? "connecting" : outcome.error,
      unknown ? "read the key to learn whether it took effect"
              : "check that server, and try again");
  return commands::failure(
      unknown ? commands::Status::kOutcomeUnknown : commands::Status::kUnavailable, message_);
}

}  // namespace larder::upstream
