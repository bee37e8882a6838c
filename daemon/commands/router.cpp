#include "daemon/commands/router.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace larder::commands {
namespace {

Route route_of(const Request& request) {
  if (request.command != nullptr) return request.command->route();
  switch (request.op) {
    case Op::kGet: return Route::kFetchValues;
    case Op::kPeek: return Route::kFetchPresence;
    case Op::kLease: return Route::kLease;
    default:
      // A write that names no key is a clear, which drops only the copies.
      const bool names_keys = shm::traits_of(request.op).keys != shm::OpTraits::kNoKey;
      return shm::changes_keys(request.op) && names_keys ? Route::kForward : Route::kLocal;
  }
}

// Why a command cannot take its route. Empty if it can.
std::string_view refusal_of(Route route, Words words, size_t keys, bool in_transaction) {
  const auto is_db = [](std::string_view word) { return equals_lower(word, "db"); };
  if (route == Route::kRefuseTransaction || in_transaction) return kNoUpstreamTransactions;
  if (route == Route::kRefuseMove ||
      (route == Route::kForwardWithinDatabase && std::ranges::any_of(words.subspan(3), is_db))) {
    return kStaysWithUpstream;
  }
  return keys > kMaxUpstreamKeys ? kTooManyUpstreamKeys : std::string_view();
}

}  // namespace

bool Router::route(Client& client, const Request& request, reply::Writer& out) {
  const Route route = route_of(request);
  if (route == Route::kLocal) return false;
  Words keys{&request.key.bytes, 1};
  std::vector<std::string_view> named;
  if (request.command != nullptr) {
    request.command->for_each_key(request.words, [&](auto key) { named.push_back(key); });
    keys = named;
    const std::string_view refusal =
        refusal_of(route, request.words, keys.size(), operations_.transaction() != nullptr);
    if (!refusal.empty()) {
      out.error(fmt::format("ERR {}", refusal));
      return true;
    }
  }
  const auto has_copy = [&](std::string_view key) {
    return static_cast<bool>(find_locally(keyspace_.key(request.key.database, key)));
  };
  const bool fetches = route == Route::kFetchValues || route == Route::kFetchPresence;
  if ((fetches || route == Route::kCopyOrForward) && std::ranges::all_of(keys, has_copy)) {
    return false;
  }
  if (fetches) {
    fetch(client, request, keys,
          route == Route::kFetchValues ? Reading::kValue : Reading::kPresence);
  } else if (route == Route::kLease) {
    forward_lease(request, client);
  } else {
    forward(client, request, keys);
  }
  return true;
}

void Router::fetch(Client& client, const Request& request, Words keys, Reading reading) {
  if (request.command != nullptr) return fetch_for_command(client, request, keys, reading);
  read(request.key, reading, std::max<int64_t>(request.amount, 0), answer_to(client));
}

void Router::forward(Client& client, const Request& request, Words keys) {
  Upstream& upstream = *upstream_of(request.key.database);
  if (request.command != nullptr) {
    upstream.relay(request.words, keys, request.command->has(Command::kWrites),
                   client.defer_reply());
  } else if (request.op == Op::kFulfil) {
    forward_fulfil(request, client);
  } else {
    upstream.write(request, answer_to(client));
  }
}

// ---- Reading ----

Entry Router::find_locally(const store::Key& key) {
  const Upstream* upstream = upstream_of(key.database);
  return upstream == nullptr || upstream->refusal().empty() ? operations_.find(key) : Entry();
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
  if (upstream != nullptr) {
    const std::string_view refusal = upstream->refusal();
    if (!refusal.empty()) return done(failure(Status::kUnavailable, refusal));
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
  if (!entry) {
    if (upstream == nullptr) return done({.status = Status::kMiss});
    return upstream->fetch(key, [without_value, done = std::move(done)](const Reply& reply) {
      if (reply.status != Status::kOk) return done(reply);
      done(without_value(reply.data.size(), reply.deadline).value_or(reply));
    });
  }
  if (entry.is_collection()) {
    return done(reading == Reading::kValue ? wrong_type() : Reply{.deadline = entry.deadline()});
  }
  if (const auto reply = without_value(entry.size(), entry.deadline())) return done(*reply);
  operations_.touch(entry);
  done({.deadline = entry.deadline(), .data = operations_.value_of(entry)});
}

// ---- Leases ----

// A value that was stored a moment ago has no local copy, so the upstream has to be asked.
void Router::forward_lease(const Request& request, Completion& completion) {
  read(request.key, Reading::kUncounted, /*room=*/0,
       [this, later = request, key = std::string(request.key.bytes),
        terms = std::string(request.value),
        weak = completion.weak_from_this()](const Reply& reply) mutable {
         const auto client = weak.lock();
         if (!client) return;
         if (!is_answer(reply)) return client->complete(reply);
         later.key.bytes = key;
         later.value = terms;
         operations_.lease(
             later, reply.status == Status::kOk ? std::optional(reply.deadline) : std::nullopt,
             *client);
       });
}

// The lease lasts until the upstream has answered, so that its waiters find the value.
void Router::forward_fulfil(Request request, Completion& completion) {
  Leases& leases = operations_.leases();
  const auto done = [&leases, token = request.amount,
                     weak = completion.weak_from_this()](const Reply& reply) {
    const auto client = weak.lock();
    if (!client) return;
    leases.release(token, *client);
    client->complete(reply);
  };
  if (!leases.stands(request.key, request.amount, completion)) {
    return done({.status = Status::kConditionFailed});
  }
  // Another host may have set it, with the invalidation still on its way.
  if (!keyspace_.find(request.key)) request.flags |= shm::kIfAbsent;
  upstream_of(request.key.database)->write(request, done);
}

}  // namespace larder::commands
