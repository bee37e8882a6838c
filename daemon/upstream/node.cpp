#include "daemon/upstream/node.hpp"

namespace larder::upstream {
namespace {

// Two for each fetch. With the sizes in copies.cpp, at most 4 MiB of replies are ahead of a probe.
constexpr size_t kTrackingWindow = 512;
constexpr size_t kLongValuesWindow = 32;
// So that a client that connects for each request need not wait for a greeting.
constexpr size_t kMaxSpareConnections = 64;
// A client's own connection harms nobody else, so its slow commands get at least this long.
constexpr int64_t kOwnPatienceUs = 60'000'000;

}  // namespace

template <class Handler>
auto Node::while_open(Handler handler) {
  return [weak = weak_from_this(), handler](const auto& argument) {
    if (const auto self = weak.lock(); self && !self->closed_) handler(argument);
  };
}

// ---- The tracking connection ----

void Node::step(int64_t now_us) {
  if (!awaiting_ping_.empty()) {
    tracking_->send_first({"PING"}, [all = std::exchange(awaiting_ping_, {})](const Value& reply) {
      for (const auto& then : all) then(!is_lost(reply));
    });
  }
  if (now_us < next_us_) return;
  if (!tracking_) dial();
  send_probe(now_us);
}

int64_t Node::due_us() const { return awaiting_ping_.empty() ? next_us_ : 0; }

void Node::dial() {
  tracking_ = Connection::open(context_, {.target = {.endpoint = endpoint_, .attempt = attempt_++},
                                          .protocol = 3,
                                          .patience_us = context_.patience_us(),
                                          .window = kTrackingWindow,
                                          .only_reads = true,
                                          .asks_run_id = true});
  tracking_->on_failure = while_open([this](const std::string& failure) { on_failure(failure); });
  tracking_->on_push = while_open([this](const Value& push) {
    if (push.elements.size() == 2 && push.elements[0].text == "invalidate") {
      listener_.on_invalidation(push.elements[1]);
    }
  });
  tracking_->require({"CLIENT", "TRACKING", "ON"});
  find_databases();
  listener_.on_dialled(*tracking_);
}

// Finds out which databases the server has. A failed SELECT ends its connection, so no client must
// be able to cause one.
void Node::find_databases() {
  const config::Upstream& settings = context_.settings;
  if (settings.database != config::Upstream::kAll) {
    return tracking_->select(settings.remote_database);
  }
  for (int database = 1; database < shm::kDatabases; ++database) {
    tracking_->send({"SELECT", std::to_string(database)},
                    while_open([this, database](const Value& reply) {
                      if (is_lost(reply)) return;
                      lacks_database_[database] = reply.kind == Value::kError;
                      lacks_database_[database] ? void(no_database_ = reply.text)
                                                : tracking_->forget_database();
                    }));
  }
}

std::string_view Node::refusal_of(int database) const {
  return database < shm::kDatabases && lacks_database_[database] ? no_database_
                                                                 : std::string_view();
}

void Node::send_probe(int64_t now_us) {
  next_us_ = INT64_MAX;
  asked_us_ = now_us;
  tracking_->send_first(listener_.probe(), while_open([this, now_us](const Value& reply) {
                          if (!is_lost(reply)) on_probed(reply, now_us);
                        }));
}

void Node::on_probed(const Value& reply, int64_t sent_us) {
  if (const std::string fault = listener_.on_probed(*this, reply); !fault.empty()) {
    return tracking_->fail(fault);
  }
  linked_ = true;
  failure_.clear();
  failures_ = 0;
  proof_us_ = sent_us;
  lag_us_ = context_.now_us() - sent_us;
  next_us_ = sent_us + context_.probe_interval_us();
  for (const auto& then : std::exchange(settling_, {})) then();
}

void Node::after_invalidations(std::function<void(bool)> then) {
  linked_ ? awaiting_ping_.push_back(std::move(then)) : then(false);
}

void Node::on_failure(const std::string& failure) {
  const bool is_news = failure != failure_;
  next_us_ = context_.now_us() + LinkContext::retry_pause_us(++failures_);
  failure_ = failure;
  close_connections("its tracking connection has failed");
  listener_.on_failure(failure, is_news);
}

void Node::close(std::string_view cause) {
  closed_ = true;
  if (failure_.empty()) failure_ = cause;
  close_connections(cause);
}

void Node::close_connections(std::string_view cause) {
  linked_ = false;
  const auto end = [&](std::shared_ptr<Connection>& connection) {
    if (connection) std::exchange(connection, nullptr)->fail(cause);
  };
  end(tracking_);
  end(for_long_values_);
  std::ranges::for_each(for_commands_, end);
  spare_.clear();
  for (const auto& then : std::exchange(awaiting_ping_, {})) then(false);
  for (const auto& then : std::exchange(settling_, {})) then();
}

// ---- The other connections ----

// The tracking connection covers what another connection reads and writes only if both reach the
// same server, so each is tied to that server's address and run_id.
std::shared_ptr<Connection> Node::open(Connection::Terms terms) {
  terms.target = {endpoint_, tracking_->address()};
  terms.patience_us = std::max(terms.patience_us, context_.patience_us());
  terms.run_id = run_id();
  terms.asks_run_id = run_id().has_value();
  return Connection::open(context_, std::move(terms));
}

Connection& Node::for_commands(int database) {
  std::shared_ptr<Connection>& connection = for_commands_[database];
  if (!connection || !connection->is_usable()) connection = open({.target = {}});
  return *connection;
}

Connection& Node::for_long_values() {
  if (!for_long_values_ || !for_long_values_->is_usable()) {
    for_long_values_ = open({.target = {}, .window = kLongValuesWindow, .only_reads = true});
  }
  return *for_long_values_;
}

std::shared_ptr<Connection> Node::lend(int protocol) {
  std::erase_if(spare_, [](const auto& each) { return !each->is_usable(); });
  if (spare_.empty()) {
    return open({.target = {}, .protocol = protocol, .patience_us = kOwnPatienceUs});
  }
  std::shared_ptr<Connection> connection = std::move(spare_.back());
  spare_.pop_back();
  return connection;
}

void Node::take_back(std::shared_ptr<Connection> connection) {
  if (linked_ && connection->run_id() == run_id() && spare_.size() < kMaxSpareConnections) {
    spare_.push_back(std::move(connection));
  }
}

}  // namespace larder::upstream
