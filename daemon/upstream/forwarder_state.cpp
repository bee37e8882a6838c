// Watches, transactions and subscriptions. Each is state on one connection to the upstream, so the
// client must be told if that connection is lost.
#include "daemon/upstream/forwarder.hpp"
#include "daemon/upstream/splitting.hpp"

namespace larder::upstream {
namespace {

Value aborted(std::string_view cause) {
  if (cause.starts_with("EXECABORT")) return {Value::kError, 0, std::string(cause)};
  return {Value::kError, 0, commands::exec_abort(cause)};
}

std::function<Connection*(Node&)> always(std::shared_ptr<Connection> connection) {
  return [connection = std::move(connection)](Node&) { return connection.get(); };
}

Value explain_loss(Value reply) {
  return is_lost(reply) ? reply_of({Outcome::kLost, reply.text}, /*writes=*/false) : reply;
}

void end_watch_on(Connection& connection) {
  connection.on_failure = nullptr;
  connection.send({"UNWATCH"}, [&connection](const Value& reply) {
    if (reply.kind == Value::kError) connection.fail("it refuses UNWATCH");
  });
}

}  // namespace

// Closing the client's connection is how it would learn of the loss without Larder too.
void Forwarder::close_client_on_failure(Connection& connection,
                                        std::function<bool(Forwarder&)> has_state) {
  connection.on_failure = [weak = weak_from_this(), has_state = std::move(has_state)](auto&) {
    const auto self = weak.lock();
    if (self && has_state(*self)) self->client_.on_upstream_lost();
  };
}

// ---- Transactions ----

void Forwarder::watch(int database, Words words, OnValue done) {
  last_way_.reset();
  const auto slot =
      common_slot([&](auto visit) { std::ranges::for_each(words.subspan(1), visit); });
  if (!watch_) watch_ = {slot.value_or(Exchange::kAnySlot)};
  if (slot != watch_->slot) {
    watch_->has_failed = true;
    return done({Value::kError, 0, std::string(kCrossSlot)});
  }
  std::vector<Exchange> parts{exchange_for(database, watch_->slot, nullptr)};
  parts[0].commands.emplace_back(words.begin(), words.end());
  if (watch_->connection) {
    parts[0].connection = always(watch_->connection);
    parts[0].follows_redirections = false;
  } else {
    // A redirection calls this again.
    parts[0].connection = [weak = weak_from_this()](Node& node) -> Connection* {
      const auto self = weak.lock();
      if (!self || !self->watch_) return nullptr;
      return (self->watch_->connection = self->own_connection(node)).get();
    };
  }
  send(std::move(parts), {}, [weak = weak_from_this(), done = std::move(done)](Outcome outcome) {
    if (const auto self = weak.lock(); self && self->watch_) {
      // Remember a failure: a client that has pipelined its EXEC relies on the watch all the same.
      self->watch_->has_failed |= outcome.kind != Outcome::kAnswered;
      if (outcome.kind == Outcome::kAnswered) {
        self->close_client_on_failure(*self->watch_->connection,
                                      [](Forwarder& each) { return each.watch_.has_value(); });
      }
    }
    done(reply_of(std::move(outcome), /*writes=*/false));
  });
}

void Forwarder::unwatch() {
  if (watch_ && watch_->connection) end_watch_on(*watch_->connection);
  watch_.reset();
}

void Forwarder::transact(int database, std::span<const commands::QueuedCommand> queue,
                         OnValue done) {
  last_way_.reset();
  if (watch_ && watch_->has_failed) return done({Value::kNullArray});
  int slot = watch_ ? watch_->slot : Exchange::kAnySlot;
  std::vector<Command> commands;
  Effects effects;
  bool selects = false;
  for (const auto& [command, queued_words] : queue) {
    const std::vector<std::string_view> words(queued_words.begin(), queued_words.end());
    const std::optional<int> own = slot_of_command(*command, words);
    if (own && slot == Exchange::kAnySlot) slot = *own;
    if (own != slot && own != Exchange::kAnySlot) return done(aborted(kCrossSlot));
    if (link_.is_cluster() && visits_every_master(words)) {
      return done(aborted("a transaction reaches only one master of a cluster; send " +
                          to_upper(command->name) + " outside it"));
    }
    effects.add(*command, words);
    commands.push_back(queued_words);
    selects |= command->name == "select";
  }

  std::vector<Exchange> parts{exchange_for(database, slot, nullptr)};
  parts[0].commands = std::move(commands);
  parts[0].atomic = true;
  std::shared_ptr<Connection> watched;
  if (watch_) {
    watched = std::exchange(watch_, std::nullopt)->connection;
    watched->on_failure = nullptr;
    watched->speak(client_.protocol());
    parts[0].connection = always(watched);
    parts[0].follows_redirections = false;
  }
  may_have_left_state_ |= selects;
  const bool writes = effects.writes;
  send(std::move(parts), std::move(effects),
       [=, weak = weak_from_this(), done = std::move(done)](Outcome outcome) {
         if (watched && outcome.kind != Outcome::kAnswered) end_watch_on(*watched);
         if (const auto self = weak.lock(); self && selects) {
           for (const auto& [endpoint, connection] : self->own_) connection->forget_database();
         }
         if (outcome.kind != Outcome::kRefused || outcome.is_too_large()) {
           return done(reply_of(std::move(outcome), writes));
         }
         // The watched keys have moved, which counts as a change.
         const bool moved =
             outcome.error.starts_with("MOVED ") || outcome.error.starts_with("ASK ");
         done(moved ? Value{Value::kNullArray} : aborted(outcome.error));
       });
}

// ---- Subscriptions ----

// They have a connection to themselves, in RESP3, where no message can pass for a reply.
void Forwarder::subscribe(int database, Words words, OnValue done) {
  last_way_.reset();
  Command command(words.begin(), words.end());
  if (subscriber_ && subscriptions_ + shard_subscriptions_ != 0) {
    return subscriber_->send(
        command, [done = std::move(done)](Value reply) { done(explain_loss(std::move(reply))); },
        Connection::Expect::kPushes);
  }
  const bool is_sharded = equals_lower(words[0], "ssubscribe");
  std::vector<Exchange> parts{{.database = database,
                               .slot = is_sharded ? slot_of(words[1]) : Exchange::kAnySlot,
                               .commands = {std::move(command)},
                               .expect = Connection::Expect::kPushes}};
  parts[0].connection = [weak = weak_from_this()](Node& node) -> Connection* {
    const auto self = weak.lock();
    if (!self) return nullptr;
    std::shared_ptr<Connection>& subscriber = self->subscriber_;
    if (subscriber && subscriber->is_usable() && subscriber->endpoint() == node.endpoint()) {
      return subscriber.get();
    }
    if (subscriber) subscriber->on_failure = nullptr;
    subscriber = node.lend(3);
    subscriber->speak(3);
    subscriber->on_push = [weak](Value push) {
      if (const auto alive = weak.lock()) alive->on_push(std::move(push));
    };
    self->close_client_on_failure(*subscriber, [](Forwarder& each) {
      return each.subscriptions_ + each.shard_subscriptions_ != 0;
    });
    return subscriber.get();
  };
  send(std::move(parts), {}, [done = std::move(done)](Outcome outcome) {
    done(reply_of(std::move(outcome), /*writes=*/false));
  });
}

void Forwarder::ping_subscriptions(Value pong, OnValue done) {
  subscriber_->send({"PING"}, [pong = std::move(pong), done = std::move(done)](Value reply) {
    done(reply.kind == Value::kError ? explain_loss(std::move(reply)) : pong);
  });
}

void Forwarder::on_push(Value push) {
  // A confirmation ends with how many subscriptions are left.
  if (push.elements.size() == 3 && push.elements[2].kind == Value::kInteger) {
    const std::string& kind = push.elements[0].text;
    const bool is_sharded = kind == "ssubscribe" || kind == "sunsubscribe";
    (is_sharded ? shard_subscriptions_ : subscriptions_) = push.elements[2].integer;
    client_.subscribes_through = subscriptions_ + shard_subscriptions_ != 0 ? this : nullptr;
  }
  client_.on_upstream_push(std::move(push));
}

}  // namespace larder::upstream
