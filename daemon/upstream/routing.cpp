// Taking commands to the node that has their slot, and following it when it has moved.
#include "daemon/upstream/link.hpp"

namespace larder::upstream {
namespace {

constexpr size_t kMaxPending = size_t{1} << 18;
constexpr size_t kMaxPendingBytes = size_t{512} << 20;
constexpr size_t kWordOverhead = sizeof(std::string);
constexpr int kMaxRedirections = 16;

const Value* first_error(const std::vector<Value>& replies) {
  const auto found = std::ranges::find(replies, Value::kError, &Value::kind);
  return found != replies.end() ? &*found : nullptr;
}

}  // namespace

void Link::send(Exchange exchange) {
  if (!up_) return exchange.done({Outcome::kNotSent, last_failure_});
  if (pending_.size() >= kMaxPending || pending_bytes_ >= kMaxPendingBytes) {
    return exchange.done({Outcome::kNotSent, "262,144 requests or 512 MiB wait for it already"});
  }
  const auto ticket = pending_.insert(pending_.end(), {std::move(exchange)});
  for (const Command& command : ticket->commands) {
    for (const std::string& word : command) ticket->bytes += word.size() + kWordOverhead;
  }
  pending_bytes_ += ticket->bytes;
  dispatch(ticket, is_cluster() ? owners_[ticket->slot] : &nodes_.begin()->second,
           /*asking=*/false);
}

void Link::dispatch(Ticket ticket, Node* node, bool asking) {
  if (node == nullptr) return finish(ticket, {Outcome::kNotSent, "no node serves the key's slot"});
  const auto ignore = [](const Value&) {};
  const size_t expected = ticket->commands.size() + (ticket->atomic ? 2 : 0);
  const auto gather = [this, ticket, node, asking, expected](Value reply) {
    ticket->replies.push_back(std::move(reply));
    if (ticket->replies.size() == expected) on_replies(ticket, *node, asking);
  };
  ticket->replies.clear();
  // ASKING holds for one command, or for one transaction.
  if (ticket->atomic) {
    if (asking) node->send({"ASKING"}, ignore);
    node->send({"MULTI"}, gather);
  }
  for (const Command& command : ticket->commands) {
    if (asking && !ticket->atomic) node->send({"ASKING"}, ignore);
    node->send(command, gather);
  }
  if (ticket->atomic) node->send({"EXEC"}, gather);
}

void Link::on_replies(Ticket ticket, Node& node, bool asking) {
  std::vector<Value> replies = std::move(ticket->replies);
  if (ticket->atomic && replies[0].kind == Value::kError) {
    return finish(ticket, {Outcome::kLost, "it refused MULTI, and ran the commands one by one: " +
                                               describe_error(replies[0])});
  }
  if (ticket->atomic && first_error(replies) == nullptr) {
    replies = std::exchange(replies.back().elements, {});
    if (replies.size() != ticket->commands.size()) {
      return shared_.fail(node.endpoint(), "its reply to EXEC makes no sense");
    }
  }
  const int slot = ticket->slot;
  const Value* error = first_error(replies);
  if (error == nullptr) {
    const bool tracked = !is_cluster() || (!asking && owners_[slot] == &node && !unsettled_[slot]);
    return finish(ticket, {Outcome::kAnswered, {}, std::move(replies), tracked});
  }

  const auto redirection = parse_redirection(*error, node.endpoint());
  if (!redirection) {
    // A name that led to the master may lead to its successor by now.
    if (error->text.starts_with("READONLY")) shared_.fail(node.endpoint(), "it is a replica");
    return finish(ticket, {Outcome::kRefused, error->text});
  }
  if (!is_cluster() || ++ticket->redirections > kMaxRedirections) {
    return finish(ticket, {Outcome::kNotSent,
                           is_cluster() ? "its nodes disagree on who has the key's slot"
                                        : "it is a cluster; allow the user CLUSTER SLOTS"});
  }
  Node* next = node_at(redirection->to);
  if (redirection->lasting) move_slot(slot, next);
  dispatch(ticket, next, !redirection->lasting);
}

void Link::finish(Ticket ticket, Outcome outcome) {
  const auto done = std::move(ticket->done);
  pending_bytes_ -= ticket->bytes;
  pending_.erase(ticket);
  done(std::move(outcome));
}

}  // namespace larder::upstream
