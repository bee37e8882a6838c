// Fetching strings, and dropping copies of any type.
#include "daemon/upstream/copies.hpp"

#include "base/log.hpp"
#include "daemon/upstream/writes.hpp"

namespace larder::upstream {
namespace {

using commands::Status;

// A cluster sends no invalidation for a key that appears in a slot that has moved. So a key is
// remembered as absent for no longer than this, and no longer than max-stale.
constexpr std::chrono::microseconds kAbsenceLife = std::chrono::seconds(1);

// The tracking connection is asked only for the start of a value, which for most values is all of
// it. While few fetches are under way, each may ask for a longer start.
constexpr size_t kFewFetches = 16;
constexpr size_t kLongStart = 128 << 10;
constexpr size_t kShortStart = 8 << 10;
// If the upstream's user may not run GETRANGE, values come whole, and only the number of commands
// in flight can be limited.
constexpr size_t kWholeValuesWindow = 128;

bool refuses_ranges(std::string_view error) {
  return error.starts_with("ERR unknown command") ||
         (error.starts_with("NOPERM") && error.find("'getrange' command") != error.npos);
}

}  // namespace

Failure Copies::Shared::failure_of(const Outcome& outcome, bool writes) const {
  Failure failure = upstream::failure_of(outcome, writes);
  // Programs written for the first release expect this status.
  if (failure.status == Status::kWrongType && !settings.transparent) {
    failure.status = Status::kInvalidArgument;
  }
  return failure;
}

Copies::Copies(Shared& shared, int database)
    : shared_(shared),
      keyspace_(shared.commands.engine().keyspace()),
      database_(database),
      is_used_(keyspace_.dict(database).size() != 0),
      waiting_copies_(shared.commands.engine(), database) {}

// ---- Dropping ----

void Copies::drop(std::string_view key) {
  if (!is_used_) return;
  for (Fetches* fetches : {&fetches_, &collection_fetches_}) {
    if (const auto found = fetches->find(key); found != fetches->end()) fetches->erase(found);
  }
  drop_settled(key);
}

void Copies::invalidate(std::string_view key) {
  if (!is_used_) return;
  for (Fetches* fetches : {&fetches_, &collection_fetches_}) {
    const auto found = fetches->find(key);
    if (found != fetches->end() && found->second->has_reply) fetches->erase(found);
  }
  drop_settled(key);
}

void Copies::drop_settled(std::string_view key) {
  absences_.forget(key);
  waiting_copies_.forget(key);
  const store::Key local = keyspace_.key(database_, key);
  if (const store::Slot slot = keyspace_.find(local)) {
    keyspace_.remove(database_, slot, store::Cause::kInvalidated);
  }
  shared_.commands.leases().cancel(local);
}

void Copies::drop_all() {
  statistics.drops += keyspace_.dict(database_).size() != 0;
  if (is_used_) keyspace_.clear(database_);
}

// The dicts are not ordered by slot, so finding these slots' copies would take a walk of every key.
// Instead, if any of the slots has a copy, all copies are dropped.
void Copies::drop_slots(const SlotSet& slots) {
  if (!is_used_) return;
  for (Fetches* fetches : {&fetches_, &collection_fetches_}) {
    std::erase_if(*fetches, [&](const auto& each) { return slots[slot_of(each.first)]; });
  }
  absences_.forget_all();
  waiting_copies_.forget_all();
  for (int slot = 0; slot < kSlots; ++slot) {
    if (slots[slot] && by_slot_[slot] != 0) return drop_all();
  }
}

void Copies::confirm(int64_t time_us) {
  if (now_us() / 1000 >= keyspace_.fresh_until(database_)) {
    waiting_copies_.forget_all();
    if (keyspace_.dict(database_).size() != 0) drop_all();
  }
  const auto life = shared_.settings.max_stale + shared_.settings.stale_if_error;
  keyspace_.set_fresh_until(database_, time_us / 1000 + life.count());
  absences_.forget_expired(time_us);
  paused_collections_.forget_expired(time_us);
}

void Copies::on_change(const store::Change& change) {
  if (change.kind == store::Change::kClear) {
    fetches_.clear();
    collection_fetches_.clear();
    absences_.forget_all();
    waiting_copies_.forget_all();
    by_slot_.assign(kSlots, 0);
  } else {
    by_slot_[slot_of(change.key.bytes)] += int{change.kind == store::Change::kPut} - change.existed;
  }
}

// ---- What all fetches share ----

std::shared_ptr<Copies::Fetch> Copies::begin(Fetches& fetches, std::string_view key) {
  is_used_ = true;
  ++statistics.fetches;
  auto fetch = std::make_shared<Fetch>(Fetch{std::string(key), now_us(), keyspace_.now()});
  return fetches[fetch->key] = fetch;
}

bool Copies::may_keep(const Fetches& fetches, const Fetch& fetch) {
  const auto listed = fetches.find(fetch.key);
  return listed != fetches.end() && listed->second.get() == &fetch && fetch.is_tracked;
}

bool Copies::end(Fetches& fetches, const Fetch& fetch) {
  const auto listed = fetches.find(fetch.key);
  if (listed == fetches.end() || listed->second.get() != &fetch) return false;
  fetches.erase(listed);
  return fetch.is_tracked;
}

void Copies::send(const std::shared_ptr<Fetch>& fetch, std::vector<Command> commands,
                  std::function<Connection*(Node&)> connection, OnOutcome done) {
  shared_.link.send({.database = database_,
                     .slot = slot_of(fetch->key),
                     .commands = std::move(commands),
                     .connection = std::move(connection),
                     .on_first_reply = [&self = *fetch] { self.has_reply = true; },
                     .done =
                         [fetch, done = std::move(done)](Outcome outcome) {
                           fetch->is_tracked &= outcome.tracked;
                           done(std::move(outcome));
                         }});
}

// If the key changes after the first of the commands, an invalidation follows.
void Copies::send_tracked(const std::shared_ptr<Fetch>& fetch, std::vector<Command> commands,
                          OnOutcome done) {
  const auto connection = [this](Node& node) {
    if (denies_ranges()) node.tracking().set_window(kWholeValuesWindow);
    return &node.tracking();
  };
  send(fetch, std::move(commands), connection, std::move(done));
}

// Use this only after send_tracked(), whose tracking of the key then covers this read too.
void Copies::send_long(const std::shared_ptr<Fetch>& fetch, std::vector<Command> commands,
                       OnOutcome done) {
  const auto connection = [&self = *fetch](Node& node) {
    // Without a run_id, a load balancer may have led this connection to another server.
    self.is_tracked &= node.run_id().has_value();
    return &node.for_long_values();
  };
  send(fetch, std::move(commands), connection, std::move(done));
}

bool Copies::knows_absence(std::string_view key) {
  const bool is_absent = absences_.contains(key, now_us());
  statistics.absent_hits += is_absent;
  return is_absent;
}

void Copies::remember_absence(const Fetch& fetch) {
  const auto life = std::min<std::chrono::microseconds>(kAbsenceLife, shared_.settings.max_stale);
  absences_.remember(fetch.key, fetch.began_us + life.count());
}

// ---- Strings ----

void Copies::fetch(std::string_view key, Done done) {
  if (knows_absence(key)) return done({.status = Status::kMiss});
  if (const WaitingCopies::Copy* copy = waiting_copies_.find(key)) {
    const SharedString value = copy->value;
    return done({.deadline = copy->deadline, .data = *value});
  }
  if (const auto found = fetches_.find(key); found != fetches_.end()) {
    ++statistics.shared_fetches;
    return found->second->waiters.push_back(std::move(done));
  }
  const std::shared_ptr<Fetch> fetch = begin(fetches_, key);
  fetch->waiters.push_back(std::move(done));
  fetch_start(fetch);
}

void Copies::fetch_start(const std::shared_ptr<Fetch>& fetch) {
  const std::string& key = fetch->key;
  if (denies_ranges()) {
    return send_tracked(fetch, {{"GET", key}, {"PTTL", key}},
                        [this, fetch](Outcome outcome) { on_fetched(*fetch, std::move(outcome)); });
  }
  const size_t most = shared_.string_fetches++ < kFewFetches ? kLongStart : kShortStart;
  send_tracked(fetch, {{"GETRANGE", key, "0", std::to_string(most)}, {"PTTL", key}},
               [this, fetch, most](Outcome outcome) {
                 --shared_.string_fetches;
                 on_start(fetch, std::move(outcome), most);
               });
}

void Copies::on_start(const std::shared_ptr<Fetch>& fetch, Outcome outcome, size_t most) {
  if (outcome.kind == Outcome::kRefused && refuses_ranges(outcome.error)) {
    const uint64_t connects = shared_.link.connects();
    if (std::exchange(shared_.denied_ranges, connects) != connects) {
      log::warning(
          "the upstream refuses GETRANGE, so one long value can hold up every read of database {}; "
          "give its user +getrange",
          database_);
    }
    return fetch_start(fetch);
  }
  if (outcome.kind == Outcome::kAnswered) {
    Value& start = outcome.replies[0];
    if (start.text.empty() && outcome.replies[1].integer == kAbsentPttl) start = {};
    // GETRANGE also gives an empty string for an absent key, which may have been set just before
    // the PTTL. If the key has changed meanwhile, only a GET can tell the two cases apart.
    const bool may_be_absent =
        start.kind != Value::kNil && start.text.empty() && !may_keep(fetches_, *fetch);
    if (may_be_absent || start.text.size() > most) {
      return send_long(fetch, {{"GET", fetch->key}, {"PTTL", fetch->key}},
                       [this, fetch](Outcome whole) { on_fetched(*fetch, std::move(whole)); });
    }
  }
  on_fetched(*fetch, std::move(outcome));
}

void Copies::on_fetched(const Fetch& fetch, Outcome outcome) {
  const bool keeps = end(fetches_, fetch);
  commands::Reply reply{.status = Status::kMiss};
  WaitingCopies::Copy copy{};
  Failure failure{};
  if (outcome.kind != Outcome::kAnswered) {
    failure = shared_.failure_of(outcome, /*writes=*/false);
    reply = failure.reply();
    // The deadline is enough for the waiters that only ask whether the key exists.
    if (failure.status == Status::kWrongType) {
      reply.deadline = deadline_from(outcome.replies[1], fetch.began_ms);
    }
  } else if (Value& value = outcome.replies[0]; value.kind == Value::kNil) {
    if (keeps) remember_absence(fetch);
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

}  // namespace larder::upstream
