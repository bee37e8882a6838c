#include "daemon/commands/router.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace larder::commands {
namespace {

// What one client may have under way. A client with more waits for all of it.
constexpr size_t kMaxPipelinedRequests = 1024;
constexpr size_t kMaxPipelinedFetches = 256;
constexpr size_t kMaxPipelinedBytes = 4 << 20;

bool fetches_strings(Route route) {
  return route == Route::kFetchValues || route == Route::kFetchPresence;
}

size_t size_of(const Request& request) {
  size_t bytes = request.key.bytes.size() + request.value.size() + request.extra.size();
  for (const std::string_view word : request.words) bytes += word.size();
  return bytes;
}

// Where the reply to a forwarded record goes. If others may follow the record, it takes its place
// among the deferred replies.
Upstream::Done answer_for(Client& client, const Request& request) {
  if (request.reply_to != nullptr) {
    return [done = answer_to(*request.reply_to), late = client.defer_reply()](const Reply& reply) {
      done(reply);
      late({.kind = reply::Value::kNothing});
    };
  }
  if ((request.flags & shm::kPost) == 0 || request.op == Op::kFulfil) return answer_to(client);
  return [late = client.defer_reply()](const Reply& reply) {
    late(is_answer(reply) ? reply::Value() : error_reply(reply.status, reply.data));
  };
}

}  // namespace

bool names_database_option(Words copy) {
  return std::ranges::any_of(copy.subspan(3), [](auto word) { return equals_lower(word, "db"); });
}

Route Router::route_of(const Request& request) const {
  const bool transparent = is_transparent(request.key.database);
  if (const Command* command = request.command) {
    const Route route = command->route();
    if (!transparent || route == Route::kRelay) return route;
    // A local transaction, or a script, that has selected this database.
    if (operations_.transaction() != nullptr && command->concerns_keys_or_channels()) {
      return Route::kRefuseTransaction;
    }
    return command->has(Command::kNeedsSession) ? Route::kLocal : route;
  }
  switch (request.op) {
    case Op::kGet: return Route::kFetchValues;
    case Op::kPeek: return Route::kFetchPresence;
    case Op::kLease: return Route::kLease;
    case Op::kScan:
    case Op::kSize:
    case Op::kClear:
    case Op::kClearAll: return transparent ? Route::kForward : Route::kLocal;
    default: return shm::changes_keys(request.op) ? Route::kForward : Route::kLocal;
  }
}

std::string_view Router::refusal_of(const Request& request, Route route) const {
  const Command* command = request.command;
  if (command == nullptr || route == Route::kRelay) return {};
  const bool transparent = is_transparent(request.key.database);
  if (!transparent && command->has(Command::kOnCollections)) return kNoUpstreamCollections;
  if (route == Route::kLocal) return {};
  if (route == Route::kRefuseTransaction || operations_.transaction() != nullptr) {
    return transparent ? kNoMixedTransactions : kNoUpstreamTransactions;
  }
  if (route == Route::kRefuseMove ||
      (route == Route::kForwardWithinDatabase && names_database_option(request.words))) {
    return kStaysWithUpstream;
  }
  size_t keys = 0;
  if (request.words.size() > kMaxUpstreamKeys) {
    command->for_each_key(request.words, [&](std::string_view) { ++keys; });
  }
  return keys > kMaxUpstreamKeys ? kTooManyUpstreamKeys : std::string_view();
}

bool Router::route(Client& client, const Request& request, reply::Writer& out) {
  const Route route = route_of(request);
  if (const std::string_view refusal = refusal_of(request, route); !refusal.empty()) {
    if (refusal == kNoUpstreamCollections) {
      // Under a name of its own, since INFO has a line for the known command too.
      statistics_.count_unknown(client.account(),
                                fmt::format("{}@upstream", request.command->name));
    }
    out.error(fmt::format("ERR {}", refusal));
    return true;
  }
  if (route == Route::kLocal) return false;
  if (route == Route::kLease) {
    forward_lease(request, client);
    return true;
  }
  // A session's read need not keep its order with the client's other requests, just as a
  // local read does not.
  if (request.reply_to != nullptr && fetches_strings(route)) {
    if (has_copies(client, request, route)) return false;
    fetch(client, request, route);
    return true;
  }
  const bool follows = client.awaits_reply();
  // A copy could be older than a watch, or than a write that has yet to be answered.
  const bool may_use_copies = reads_copies(route) && client.watches_through == nullptr &&
                              (!follows || client.pipeline.fetches);
  if (may_use_copies && !follows && has_copies(client, request, route)) return false;

  Client::Pipeline& pipeline = client.pipeline;
  if (!follows) {
    pipeline = {.database = request.key.database,
                .fetches = may_use_copies && fetches_strings(route)};
  }
  if (pipeline.fetches) {
    fetch(client, request, route);
  } else {
    if (route == Route::kFetchValues || route == Route::kFetchHash || route == Route::kFetchSet) {
      operations_.recording().report_forwarded(request);
    }
    forward(client, request);
    if (route == Route::kFetchHash || route == Route::kFetchSet) {
      const store::Key key = keyspace_.key(request.key.database, request.words[1]);
      const shm::Type type = route == Route::kFetchHash ? shm::Type::kHash : shm::Type::kSet;
      if (may_use_copies) upstream_of(key.database)->fetch_collection(key, type);
    }
  }
  pipeline.bytes += size_of(request);
  pipeline.last = client.deferred_replies();
  if (!follows || !reads_copies(route)) pipeline.last_needed = pipeline.last;
  return true;
}

bool Router::may_follow(Client& client, const Request& request) {
  const Client::Pipeline& pipeline = client.pipeline;
  const size_t awaited = client.awaited_replies();
  if (pipeline.last != client.deferred_replies() || pipeline.database != request.key.database ||
      pipeline.bytes > kMaxPipelinedBytes || awaited >= kMaxPipelinedRequests) {
    return false;
  }
  const Route route = route_of(request);
  if (route == Route::kLocal || route == Route::kLease ||
      (request.op == Op::kFulfil && request.reply_to == nullptr) ||
      !refusal_of(request, route).empty()) {
    return false;
  }
  if (pipeline.fetches) {
    return fetches_strings(route) && request.words.size() == 2 && awaited < kMaxPipelinedFetches;
  }
  // A read that a copy could answer follows only while some earlier request really needs the
  // upstream. Otherwise the reads of a client that is never idle would go on following each other
  // to the upstream, and never use the copies.
  const bool needs_upstream = pipeline.last - pipeline.last_needed < awaited;
  // Their replies may be long, so they must not pile up on a connection that others share.
  const bool has_own = client.has_connection() && is_transparent(request.key.database);
  if (reads_copies(route) && (!needs_upstream || !has_own)) return false;
  return forwarder_of(client, request.key.database).can_follow(request);
}

bool Router::has_copies(const Client& client, const Request& request, Route route) {
  Upstream& upstream = *upstream_of(request.key.database);
  bool has_all = upstream.is_fresh(request.key.database);
  size_t bytes = 0;
  const auto look = [&](std::string_view name) {
    if (!has_all) return;
    const store::Key key = keyspace_.key(request.key.database, name);
    const Entry entry = operations_.find(key);
    if (!entry) {
      has_all =
          (route == Route::kFetchHash || route == Route::kFetchSet) && upstream.knows_absence(key);
    } else if (route != Route::kFetchPresence) {
      if (client.counts_accesses) upstream.on_hit(key);
      if (route == Route::kFetchValues && !entry.is_collection()) bytes += entry.size();
    }
  };
  request.command != nullptr ? request.command->for_each_key(request.words, look)
                             : look(request.key.bytes);
  // A long MGET is gathered over several turns.
  return has_all && (bytes <= kLongBytes || request.words.size() <= 2);
}

void Router::fetch(Client& client, const Request& request, Route route) {
  const Reading reading = route == Route::kFetchValues ? Reading::kValue : Reading::kPresence;
  if (request.command != nullptr) return fetch_for_command(client, request, reading);
  read(request.key, reading, std::max<int64_t>(request.amount, 0),
       answer_to(completion_of(request, client)));
}

Forwarder& Router::forwarder_of(Client& client, int database) {
  Upstream* upstream = upstream_of(database);
  std::shared_ptr<Forwarder>& forwarder = client.forwarders[upstream];
  if (!forwarder) forwarder = upstream->open(client);
  return *forwarder;
}

void Router::forward(Client& client, const Request& request) {
  Forwarder& forwarder = forwarder_of(client, request.key.database);
  if (request.command != nullptr) return forwarder.relay(request, client.defer_reply());
  Upstream::Done answer = answer_for(client, request);
  if (request.op == Op::kFulfil) return forward_fulfil(request, client, std::move(answer));
  forwarder.run(request, std::move(answer));
}

// ---- Reading ----

Entry Router::find_locally(const store::Key& key) {
  const Upstream* upstream = upstream_of(key.database);
  return upstream == nullptr || upstream->is_fresh(key.database) ? operations_.find(key) : Entry();
}

size_t Router::size_of_local_values(int database, Words keys) {
  size_t total = 0;
  for (size_t i = 0; i < keys.size() && total <= reply::kMaxSize; ++i) {
    const Entry entry = find_locally(keyspace_.key(database, keys[i]));
    if (entry && !entry.is_collection()) total += entry.size();
  }
  return total;
}

void Router::read(const store::Key& key, Reading reading, size_t room, Upstream::Done done) {
  Upstream* upstream = upstream_of(key.database);
  if (upstream != nullptr && !upstream->is_fresh(key.database)) {
    return done(failure(Status::kUnavailable, upstream->unavailability()));
  }
  // The reply to a key that exists, if that carries no value.
  const auto without_value = [reading, room](size_t size,
                                             int64_t deadline) -> std::optional<Reply> {
    if (reading != Reading::kValue) return Reply{.deadline = deadline};
    if (size <= room) return std::nullopt;
    return Reply{Status::kBufferTooSmall, static_cast<int64_t>(size), deadline};
  };
  const Entry entry =
      reading == Reading::kUncounted ? operations_.find(key) : operations_.find_for_read(key);
  if (reading == Reading::kValue) {
    if (!entry && upstream != nullptr) {
      done = operations_.recording().reporting_fetch(key, std::move(done));
    } else if (!entry || entry.is_collection() || entry.size() <= room) {
      operations_.report_read(key, entry);
    }
  }
  if (!entry) {
    if (upstream == nullptr) return done({.status = Status::kMiss});
    return upstream->fetch(key, [=, done = std::move(done)](const Reply& reply) {
      if (reply.status == Status::kWrongType && reading == Reading::kPresence) {
        return done({.deadline = reply.deadline});
      }
      if (reply.status != Status::kOk) return done(reply);
      done(without_value(reply.data.size(), reply.deadline).value_or(reply));
    });
  }
  if (entry.is_collection()) {
    return done(reading == Reading::kPresence ? Reply{.deadline = entry.deadline()} : wrong_type());
  }
  if (const auto reply = without_value(entry.size(), entry.deadline())) return done(*reply);
  operations_.touch(entry);
  if (upstream != nullptr) upstream->on_hit(key);
  done({.deadline = entry.deadline(), .data = operations_.value_of(entry)});
}

// ---- Leases ----

// A value that was stored a moment ago has no local copy, so the upstream has to be asked.
void Router::forward_lease(const Request& request, Completion& client) {
  read(request.key, Reading::kUncounted, /*room=*/0,
       [this, later = request, key = std::string(request.key.bytes),
        terms = std::string(request.value.substr(0, sizeof(shm::LeaseTerms))),
        weak_holder = client.weak_from_this(),
        weak_asker = completion_of(request, client).weak_from_this()](const Reply& reply) mutable {
         const auto holder = weak_holder.lock();
         const auto asker = weak_asker.lock();
         if (!holder || !asker) return;
         if (!is_answer(reply)) return asker->complete(reply);
         later.key.bytes = key;
         later.value = terms;
         operations_.lease(
             later, reply.status == Status::kOk ? std::optional(reply.deadline) : std::nullopt,
             *holder);
       });
}

// The lease lasts until the upstream has answered, so that its waiters find the value.
void Router::forward_fulfil(Request request, Client& client, Upstream::Done answer) {
  Leases& leases = operations_.leases();
  const auto done = [&leases, token = request.amount, weak = client.weak_from_this(),
                     answer = std::move(answer)](const Reply& reply) {
    const auto holder = weak.lock();
    if (!holder) return;
    leases.release(token, *holder);
    answer(reply);
  };
  if (!leases.stands(request.key, request.amount, client)) {
    return done({.status = Status::kConditionFailed});
  }
  // Another host may have set it, with the invalidation still on its way.
  if (!keyspace_.find(request.key)) request.flags |= shm::kIfAbsent;
  forwarder_of(client, request.key.database).run(request, done);
}

}  // namespace larder::commands
