// What all of a client's requests share, and its plain commands.
#include "daemon/upstream/forwarder.hpp"

#include "daemon/upstream/splitting.hpp"
#include "daemon/upstream/writes.hpp"

namespace larder::upstream {
namespace {

using Flag = commands::Command::Flag;

Outcome combine(std::vector<Outcome> outcomes, bool writes) {
  const auto has = [&](Outcome::Kind kind) {
    return std::ranges::count(outcomes, kind, &Outcome::kind) != 0;
  };
  Outcome all{.tracked = std::ranges::all_of(outcomes, &Outcome::tracked)};
  for (Outcome& each : outcomes) {
    if (each.kind == Outcome::kAnswered) {
      std::ranges::move(each.replies, std::back_inserter(all.replies));
    } else if (writes && (has(Outcome::kAnswered) || has(Outcome::kLost))) {
      return {Outcome::kLost,
              "it was split by slot, and one part failed: " + printable(each.error)};
    } else {
      return {each.kind, each.error};
    }
  }
  return all;
}

}  // namespace

void Effects::add(const commands::Command& command, Words words) {
  if (!command.has(Flag::kWrites) && !command.has(Flag::kWritesAnyKey)) return;
  writes = true;
  command.for_each_key(words, [&](std::string_view key) { keys.emplace_back(key); });
  // Redis sends no invalidation for a swap, and for a flush there is no need to wait for one.
  if (command.name == "flushdb" || command.name == "flushall" || command.name == "swapdb") {
    writes_all_keys = true;
  } else {
    writes_any_key |= command.has(Flag::kWritesAnyKey);
  }
}

Forwarder::~Forwarder() {
  Forwarder::pause(false);
  if (watch_ && watch_->connection) watch_->connection->fail("its client has left");
  if (subscriber_) subscriber_->fail("its client has left");
  for (auto& [endpoint, connection] : own_) {
    if (connection->is_blocked()) connection->fail("its client has left");
    if (connection->is_usable() && connection->is_idle() && !may_have_left_state_) {
      link_.take_back(std::move(connection));
    }
  }
}

// ---- Connections ----

bool Forwarder::needs_own_connection(const commands::Command* command) const {
  return is_transparent() &&
         (client_.has_connection() || (command != nullptr && command->has(Flag::kUnlisted)));
}

const std::shared_ptr<Connection>& Forwarder::own_connection(Node& node) {
  std::shared_ptr<Connection>& connection = own_[node.endpoint()];
  if (!connection || !connection->is_usable()) {
    if (connection) connection->pause(false);
    connection = node.lend(client_.protocol());
  }
  connection->speak(client_.protocol());
  return connection;
}

Exchange Forwarder::exchange_for(int database, int slot, const commands::Command* command) {
  Exchange exchange{.database = database, .slot = slot};
  if (!needs_own_connection(command)) {
    exchange.connection = [database](Node& node) { return &node.for_commands(database); };
    return exchange;
  }
  const bool blocks = command != nullptr && command->has(Flag::kBlocks) && client_.has_connection();
  if (blocks) exchange.expect = Connection::Expect::kReplyAtAnyTime;
  exchange.connection = [weak = weak_from_this(), blocks](Node& node) -> Connection* {
    const auto self = weak.lock();
    if (!self || self->is_cut_off_) return nullptr;
    Connection& connection = *self->own_connection(node);
    if (blocks && self->input_ended_) connection.end_output();
    return &connection;
  };
  return exchange;
}

// Unblocks the client's commands. Otherwise a blocking pop would go on waiting, and take an
// element that nobody receives.
void Forwarder::end_input() {
  input_ended_ = true;
  pause(false);
  for (const auto& [endpoint, connection] : own_) {
    if (connection->is_blocked()) connection->end_output();
  }
}

void Forwarder::pause(bool pauses) {
  for (const auto& [endpoint, connection] : own_) connection->pause(pauses && !input_ended_);
}

// ---- Order ----

std::optional<int> Forwarder::slot_of_command(const commands::Command& command, Words words) const {
  return common_slot([&](auto visit) { command.for_each_key(words, visit); });
}

Forwarder::Way Forwarder::way_to(int slot, bool is_own) const {
  const SlotTable& slots = link_.slots();
  return {is_own, slot == Exchange::kAnySlot ? nullptr : slots.owner(slot), slots.version()};
}

bool Forwarder::can_follow(const Request& request) const {
  const bool has_one_key = shm::traits_of(request.op).keys == shm::OpTraits::kOneKey;
  std::optional<int> slot = Exchange::kAnySlot;
  if (link_.is_cluster()) {
    if (request.command != nullptr) slot = slot_of_command(*request.command, request.words);
    if (has_one_key) slot = slot_of(request.key.bytes);
    if (slot.value_or(Exchange::kAnySlot) == Exchange::kAnySlot) return false;
  }
  return last_way_ == way_to(*slot, needs_own_connection(request.command));
}

// ---- Sending ----

void Forwarder::send(std::vector<Exchange> parts, Effects effects, OnOutcome done) {
  ++cache_.copies_in(parts[0].database).statistics.forwarded;
  // Void leases before the write goes out, or a value computed earlier could overwrite it.
  if (effects.voids_leases) {
    for (const std::string& key : effects.keys) cache_.void_leases(key);
    if (effects.writes_all_keys) cache_.void_all_leases();
  }
  for (Exchange& part : parts) part.awaits_invalidations = effects.writes_any_key;
  const bool writes = effects.writes;
  // Drop the copies here: the upstream's own invalidations may come after its reply, or never if
  // the link is lost.
  OnOutcome conclude = [&cache = cache_, effects = std::move(effects),
                        done = std::move(done)](Outcome outcome) {
    if (outcome.kind != Outcome::kNotSent) {
      const bool may_have_run = outcome.kind != Outcome::kRefused || outcome.is_too_large();
      if ((effects.writes_all_keys && may_have_run) ||
          (effects.writes_any_key && !outcome.tracked)) {
        cache.drop_all();
      }
      for (const std::string& key : effects.keys) cache.drop(key);
    }
    done(std::move(outcome));
  };
  if (parts.size() == 1) {
    parts[0].done = std::move(conclude);
    return link_.send(std::move(parts[0]));
  }

  struct Parts {
    std::vector<Outcome> outcomes;
    size_t awaited;
    OnOutcome conclude;
  };
  const auto all = std::make_shared<Parts>(
      Parts{std::vector<Outcome>(parts.size()), parts.size(), std::move(conclude)});
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i].done = [all, i, writes](Outcome outcome) {
      all->outcomes[i] = std::move(outcome);
      if (--all->awaited == 0) all->conclude(combine(std::move(all->outcomes), writes));
    };
    link_.send(std::move(parts[i]));
  }
}

void Forwarder::relay(const Request& request, OnValue done) {
  const commands::Command& command = *request.command;
  const Words words = request.words;
  last_way_.reset();
  if (command.name == "withdeadline") return relay_with_deadline(request, std::move(done));
  Result<std::optional<Split>> parted = is_transparent() && link_.is_cluster()
                                            ? split(command, words, link_.slots())
                                            : std::optional<Split>();
  if (!parted) return done({Value::kError, 0, parted.error().message});
  Split plan = std::move(*parted).value_or(Split());
  if (plan.parts.empty()) {
    const std::optional<int> slot = slot_of_command(command, words);
    if (!slot) return done({Value::kError, 0, std::string(kCrossSlot)});
    plan.parts.push_back({*slot, Command(words.begin(), words.end())});
    last_way_ = way_to(*slot, needs_own_connection(&command));
  }
  std::vector<Exchange> parts;
  for (Split::Part& part : plan.parts) {
    parts.push_back(exchange_for(request.key.database, part.slot, &command));
    parts.back().commands.push_back(std::move(part.command));
  }
  if (command.has(Flag::kRunsScript)) {
    const Words keys = command.counted_keys(words);
    parts[0].follows_redirections = link_.is_cluster() && !keys.empty();
    if (parts[0].follows_redirections) parts[0].script_key = keys[0];
  }
  may_have_left_state_ |= command.has(Flag::kUnlisted);
  Effects effects;
  effects.add(command, words);
  const bool writes = effects.writes;
  send(std::move(parts), std::move(effects),
       [writes, weak = weak_from_this(), merge = std::move(plan.merge),
        done = std::move(done)](Outcome outcome) {
         if (const auto self = outcome.kind == Outcome::kLost ? weak.lock() : nullptr) {
           self->is_cut_off_ |= self->input_ended_;
         }
         done(merge && outcome.kind == Outcome::kAnswered ? merge(std::move(outcome.replies))
                                                          : reply_of(std::move(outcome), writes));
       });
}

// Larder's own command, which no upstream knows.
void Forwarder::relay_with_deadline(const Request& request, OnValue done) {
  const Words read = request.words.subspan(1);
  if (!commands::reads_one_collection(cache_.shared().commands.table().find(read), read)) {
    return done({Value::kError, 0, fmt::format("ERR {}", commands::kNoCollectionRead)});
  }
  std::vector<Exchange> parts{exchange_for(request.key.database, slot_of(read[1]), nullptr)};
  parts[0].commands = {{"PTTL", std::string(read[1])}, Command(read.begin(), read.end())};
  // EXEC would end the watch.
  parts[0].atomic = !watch_;
  const bool atomic = parts[0].atomic;
  const int64_t now_ms = cache_.shared().commands.engine().keyspace().now();
  send(std::move(parts), {}, [atomic, now_ms, done = std::move(done)](Outcome outcome) {
    if (!atomic) outcome.replies = {{.kind = Value::kArray, .elements = outcome.replies}};
    Value reply = reply_of(std::move(outcome), /*writes=*/false);
    if (!reply.elements.empty() && reply.elements[0].integer >= 0) {
      reply.elements[0].integer = deadline_from(reply.elements[0], now_ms);
    }
    done(std::move(reply));
  });
}

}  // namespace larder::upstream
