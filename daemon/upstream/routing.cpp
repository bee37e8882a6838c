// Taking commands to the node that has their slot, and following it when it has moved.
#include "daemon/upstream/link.hpp"

namespace larder::upstream {
namespace {

constexpr size_t kMaxPending = size_t{1} << 18;
constexpr size_t kMaxPendingBytes = size_t{512} << 20;
// Past the limit on bytes, a request this small is still taken, so that long ones starve nobody.
constexpr size_t kSmallRequestBytes = 2048;
constexpr size_t kWordOverhead = sizeof(std::string);
constexpr int kMaxRedirections = 16;

}  // namespace

void Link::send(Exchange exchange) {
  if (!up_) return exchange.done({Outcome::kNotSent, last_failure_});
  size_t bytes = 0;
  for (const Command& command : exchange.commands) {
    for (const std::string& word : command) bytes += word.size() + kWordOverhead;
  }
  if (pending_.size() >= kMaxPending ||
      (pending_bytes_ >= kMaxPendingBytes && bytes > kSmallRequestBytes)) {
    return exchange.done({Outcome::kNotSent, "262,144 requests or 512 MiB wait for it already"});
  }
  const auto ticket = pending_.insert(pending_.end(), {std::move(exchange), bytes});
  pending_bytes_ += bytes;
  dispatch(ticket, ticket->slot == Exchange::kAnySlot ? any_node() : slots_.owner(ticket->slot));
}

void Link::take_back(std::shared_ptr<Connection> connection) {
  const auto found = nodes_.find(connection->endpoint());
  if (found != nodes_.end()) found->second->take_back(std::move(connection));
}

Node* Link::any_node() const {
  Node* node = nullptr;
  for (const int slot : slots_.first_slots()) {
    node = slots_.owner(slot);
    if (node->is_linked() && node->is_source) break;
  }
  return node;
}

void Link::dispatch(Ticket ticket, Node* node) {
  if (node == nullptr) return finish(ticket, {Outcome::kNotSent, "no node serves the key's slot"});
  ticket->node = node->shared_from_this();
  if (!node->failure().empty()) return finish(ticket, {Outcome::kNotSent, node->failure()});
  if (!node->is_linked()) return node->when_settled([=, this] { dispatch(ticket, node); });
  node->last_use_us = context_.now_us();
  // Send nothing to a silent upstream, since a write's outcome would then be unknown.
  const int64_t oldest_us = node->last_use_us - context_.max_stale_us();
  if (agreed_us_ <= oldest_us) return finish(ticket, {Outcome::kNotSent, silence()});
  if (node->proof_us() <= oldest_us) {
    return finish(ticket, {Outcome::kNotSent, "the key's master has been silent for max-stale"});
  }
  const int database = context_.settings.remote_of(ticket->database);
  if (const std::string_view refusal = node->refusal_of(database); !refusal.empty()) {
    return finish(ticket, {Outcome::kRefused, std::string(refusal)});
  }
  Connection* connection = ticket->connection(*node);
  if (connection == nullptr) return finish(ticket, {Outcome::kNotSent, "its client has left"});
  connection->select(database);
  transmit(ticket, *connection);
}

void Link::transmit(Ticket ticket, Connection& connection) {
  const auto ignore = [](const Value&) {};
  const auto gather = [this, ticket](Value reply) {
    if (ticket->on_first_reply) std::exchange(ticket->on_first_reply, nullptr)();
    ticket->replies.push_back(std::move(reply));
    const size_t expected = ticket->commands.size() + (ticket->atomic ? 2 : 0);
    if (ticket->replies.size() == expected) on_replies(ticket);
  };
  // ASKING holds for one command, or for one transaction.
  if (ticket->atomic) {
    if (ticket->asking) connection.send({"ASKING"}, ignore);
    connection.send({"MULTI"}, gather);
  }
  for (const Command& command : ticket->commands) {
    if (ticket->asking && !ticket->atomic) connection.send({"ASKING"}, ignore);
    connection.send(command, gather, ticket->expect);
  }
  if (ticket->atomic) connection.send({"EXEC"}, gather);
}

void Link::on_replies(Ticket ticket) {
  std::vector<Value> replies = std::exchange(ticket->replies, {});
  if (const Value& last = replies.back(); is_lost(last)) {
    const bool went_out = commands::status_in(last) == commands::Status::kOutcomeUnknown;
    return finish(ticket, {went_out ? Outcome::kLost : Outcome::kNotSent, last.text});
  }
  if (ticket->atomic && replies[0].kind == Value::kError) {
    return finish(ticket, {Outcome::kLost, "it refused MULTI, and ran the commands one by one: " +
                                               describe_error(replies[0])});
  }
  const auto error = std::ranges::find(replies, Value::kError, &Value::kind);
  if (error != replies.end()) {
    return on_error(ticket, {Outcome::kRefused, error->text, std::move(replies)});
  }
  if (ticket->atomic) replies.erase(replies.begin(), replies.end() - 1);
  conclude(ticket, {Outcome::kAnswered, {}, std::move(replies)});
}

void Link::on_error(Ticket ticket, Outcome refusal) {
  Node& node = *ticket->node;
  // The server may have been demoted, and its host name may lead to the new master by now.
  if (refusal.error.starts_with("READONLY") && node.is_linked()) check_role(node.tracking());
  const auto redirection = parse_redirection(refusal.error, node.endpoint());
  if (!redirection || !ticket->follows_redirections) return conclude(ticket, std::move(refusal));
  if (!ticket->script_key) return redirect(ticket, *redirection);

  // Verify a script's redirection. A script must not be able to have the password sent to a server
  // of its choice, nor to have itself run again.
  if (ticket->asking || !node.is_linked()) return conclude(ticket, std::move(refusal));
  node.tracking().send_first({"PTTL", *ticket->script_key}, [=, this](const Value& reply) {
    const auto real = parse_redirection(reply.text, ticket->node->endpoint());
    real ? redirect(ticket, *real) : conclude(ticket, refusal);
  });
}

void Link::redirect(Ticket ticket, const Redirection& redirection) {
  if (!is_cluster_ || ++ticket->redirections > kMaxRedirections) {
    return finish(ticket, {Outcome::kNotSent, !up_          ? last_failure_
                                              : is_cluster_ ? "its nodes disagree on who has the "
                                                              "key's slot"
                                                            : "it is a cluster; allow the user "
                                                              "CLUSTER SLOTS"});
  }
  Node* next = node_at(redirection.to);
  if (redirection.lasting) slots_.move(redirection.slot, next, context_.now_us());
  due_us_ = 0;
  ticket->slot = redirection.slot;
  ticket->asking = !redirection.lasting;
  dispatch(ticket, next);
}

void Link::check_role(Connection& tracking) {
  tracking.send_first({"HELLO", "3"}, [&tracking](const Value& reply) {
    const Value* role = find_field(reply, "role");
    if (role != nullptr && role->text != "master") tracking.fail("it is a replica");
  });
}

// The commands have run, or have been refused by the node that has their slot.
void Link::conclude(Ticket ticket, Outcome outcome) {
  const auto is_tracked = [this, ticket] {
    const Node& node = *ticket->node;
    return node.is_linked() && !ticket->asking &&
           (ticket->slot == Exchange::kAnySlot || slots_.is_tracked(ticket->slot, node));
  };
  if (!ticket->awaits_invalidations) {
    outcome.tracked = is_tracked();
    return finish(ticket, std::move(outcome));
  }
  due_us_ = 0;
  ticket->node->after_invalidations([=, this, outcome = std::move(outcome)](bool told) mutable {
    outcome.tracked = told && is_tracked();
    finish(ticket, std::move(outcome));
  });
}

void Link::finish(Ticket ticket, Outcome outcome) {
  const auto done = std::move(ticket->done);
  const std::shared_ptr<Node> node = std::move(ticket->node);  // keeps alive what may be the caller
  pending_bytes_ -= ticket->bytes;
  pending_.erase(ticket);
  done(std::move(outcome));
}

}  // namespace larder::upstream
