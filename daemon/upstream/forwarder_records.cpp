// A linked client's records.
#include "daemon/upstream/forwarder.hpp"
#include "daemon/upstream/writes.hpp"

namespace larder::upstream {
namespace {

using commands::failure;
using commands::Op;
using commands::Status;

// EXEC gives the replies of an atomic part as one, and may have errors among them.
void unpack_transaction(Outcome& outcome, size_t commands) {
  std::vector<Value> replies;
  for (Value& each : outcome.replies) std::ranges::move(each.elements, std::back_inserter(replies));
  const auto error = std::ranges::find(replies, Value::kError, &Value::kind);
  if (error != replies.end()) {
    outcome = {Outcome::kRefused, error->text};
  } else if (replies.size() != commands) {
    outcome = {Outcome::kLost, "its reply to EXEC makes no sense"};
  } else {
    outcome.replies = std::move(replies);
  }
}

}  // namespace

void Forwarder::run(const Request& request, commands::Upstream::Done done) {
  last_way_.reset();
  shm::traits_of(request.op).keys == shm::OpTraits::kNoKey
      ? run_on_database(request, std::move(done))
      : write(request, std::move(done));
}

void Forwarder::write(const Request& request, commands::Upstream::Done done) {
  Result<Translation> translation =
      translate(request, cache_.shared().commands.engine().keyspace().now());
  if (!translation) return done(failure(Status::kInvalidArgument, translation.error().message));
  auto& [keys, commands, interpret] = *translation;
  if (keys.empty()) return done({});
  if (keys.size() > commands::kMaxUpstreamKeys) {
    return done(failure(Status::kTooLarge, commands::kTooManyUpstreamKeys));
  }
  const size_t count = commands.size();
  std::vector<Exchange> parts;
  const std::vector<std::string>& written = keys;
  if (const auto slot = common_slot([&](auto visit) { std::ranges::for_each(written, visit); })) {
    parts.push_back(exchange_for(request.key.database, *slot, nullptr));
    parts[0].commands = std::move(commands);
    last_way_ = way_to(*slot, /*is_own=*/false);
  } else if (is_transparent()) {
    // A batch, which has one command for each key.
    std::map<int, size_t> part_of_slot;
    for (size_t i = 0; i < count; ++i) {
      const auto [found, is_new] = part_of_slot.try_emplace(slot_of(keys[i]), parts.size());
      if (is_new) parts.push_back(exchange_for(request.key.database, found->first, nullptr));
      parts[found->second].commands.push_back(std::move(commands[i]));
    }
  } else {
    return done(failure_of({Outcome::kRefused, std::string(kCrossSlot)}, /*writes=*/true).reply());
  }
  for (Exchange& part : parts) part.atomic = count > 1;
  send(std::move(parts),
       {.keys = std::move(keys), .writes = true, .voids_leases = request.op != Op::kFulfil},
       [&shared = cache_.shared(), count, interpret = std::move(interpret),
        done = std::move(done)](Outcome outcome) {
         if (outcome.kind == Outcome::kAnswered && count > 1) unpack_transaction(outcome, count);
         if (outcome.kind == Outcome::kAnswered) return done(interpret(outcome.replies));
         done(shared.failure_of(outcome, /*writes=*/true).reply());
       });
}

// Runs the record as the equivalent Redis command, so that it visits every master of a cluster.
void Forwarder::run_on_database(const Request& request, commands::Upstream::Done done) {
  // ASYNC, since an upstream that is busy freeing its keys would answer no probes.
  Command command{request.op == Op::kClear ? "FLUSHDB" : "FLUSHALL", "ASYNC"};
  if (request.op == Op::kSize) command = {"DBSIZE"};
  if (request.op == Op::kScan) {
    const auto terms = commands::scan_terms_of(request);
    if (const auto* refusal = std::get_if<commands::Reply>(&terms)) return done(*refusal);
    const auto [cursor, count] = std::get<commands::ScanTerms>(terms);
    command = {"SCAN",  std::to_string(cursor), "MATCH", std::string(request.key.bytes),
               "COUNT", std::to_string(count)};
  }
  const std::vector<std::string_view> words(command.begin(), command.end());
  Request same{.op = Op::kCommand, .key = {request.key.database, {}}, .words = words};
  same.command = cache_.describe(words);
  if (same.command == nullptr) return done(failure(Status::kUnavailable, cache_.unavailability()));

  relay(same, [done = std::move(done)](const Value& reply) {
    if (is_lost(reply)) {
      return done(failure(commands::status_in(reply), std::string_view(reply.text).substr(4)));
    }
    if (reply.kind == Value::kError) {
      return done(failure_of({Outcome::kRefused, reply.text}, /*writes=*/false).reply());
    }
    if (reply.elements.size() != 2) return done({.integer = reply.integer});
    std::string keys;
    for (const Value& key : reply.elements[1].elements) commands::add_to_list(keys, key.text);
    const uint64_t cursor = std::strtoull(reply.elements[0].text.c_str(), nullptr, 10);
    done({.integer = static_cast<int64_t>(cursor), .data = keys});
  });
}

}  // namespace larder::upstream
