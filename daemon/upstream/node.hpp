// One server, and the connections to it that all clients share.
//
// The tracking connection carries fetches, probes and invalidations, and the server answers in
// order. So a probe's reply proves that every change made before the probe was sent has been told.
// Nothing long or slow is sent on it, so that this proof is never far behind.
#pragma once

#include <array>
#include <bitset>

#include "daemon/upstream/connection.hpp"
#include "daemon/upstream/slots.hpp"

namespace larder::upstream {

class Node : public std::enable_shared_from_this<Node> {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    // An array of keys, or nil for all.
    virtual void on_invalidation(const Value& keys) = 0;
    // Just after tracking has been turned on.
    virtual void on_dialled(Connection& tracking) = 0;
    virtual Command probe() const = 0;
    // Why the reply is no proof. Empty if it is one.
    virtual std::string on_probed(Node& node, const Value& reply) = 0;
    virtual void on_failure(const std::string& failure, bool is_news) = 0;
  };

  // It connects at its first step, and again after each failure.
  Node(LinkContext& context, Endpoint endpoint, size_t attempt, Listener& listener)
      : context_(context), endpoint_(std::move(endpoint)), attempt_(attempt), listener_(listener) {}

  void step(int64_t now_us);
  int64_t due_us() const;
  // For good. Its listener hears no more.
  void close(std::string_view cause);

  const Endpoint& endpoint() const { return endpoint_; }
  // Whether the present tracking connection has answered a probe.
  bool is_linked() const { return linked_; }
  // Why it is not linked. Empty while it is linked, and during its first attempt.
  const std::string& failure() const { return failure_; }
  // Every change made before this time has been told. Zero until the first proof.
  int64_t proof_us() const { return proof_us_; }
  // When the last probe was sent.
  int64_t asked_us() const { return asked_us_; }
  int64_t lag_us() const { return lag_us_; }
  // Calls `then` once the first attempt has ended, either way.
  void when_settled(std::function<void()> then) { settling_.push_back(std::move(then)); }
  // Calls `then` once every change made so far has been told, or with false if that cannot be.
  void after_invalidations(std::function<void(bool)> then);

  // ---- While it is linked ----

  const std::optional<std::string>& run_id() const { return tracking_->run_id(); }
  // The server's error, if it has no such database. Otherwise empty.
  std::string_view refusal_of(int database) const;
  Connection& tracking() const { return *tracking_; }
  Connection& for_commands(int database);
  Connection& for_long_values();
  // lend() gives a connection for one client alone. The client may give it back if it has left
  // no state on it.
  std::shared_ptr<Connection> lend(int protocol);
  void take_back(std::shared_ptr<Connection> connection);

  // For the link.
  std::optional<SlotMap> last_map;  // as this node gave it
  bool is_source = false;           // there may be copies that rely on its proofs
  int64_t last_use_us = 0;

 private:
  void dial();
  void find_databases();
  void send_probe(int64_t now_us);
  void on_probed(const Value& reply, int64_t sent_us);
  void on_failure(const std::string& failure);
  void close_connections(std::string_view cause);
  std::shared_ptr<Connection> open(Connection::Terms terms);
  // Wraps a handler, which is then not called once the node is closed.
  template <class Handler>
  auto while_open(Handler handler);

  LinkContext& context_;
  const Endpoint endpoint_;
  size_t attempt_;
  Listener& listener_;
  std::shared_ptr<Connection> tracking_;
  std::array<std::shared_ptr<Connection>, shm::kDatabases> for_commands_;
  std::shared_ptr<Connection> for_long_values_;
  std::vector<std::shared_ptr<Connection>> spare_;
  std::vector<std::function<void()>> settling_;
  // Callbacks that wait for a PING that has not been sent yet.
  std::vector<std::function<void(bool)>> awaiting_ping_;
  std::bitset<shm::kDatabases> lacks_database_;
  std::string no_database_;
  std::string failure_;
  size_t failures_ = 0;  // in a row
  int64_t next_us_ = 0;  // for a probe, or else for dialling
  int64_t proof_us_ = 0;
  int64_t asked_us_ = 0;
  int64_t lag_us_ = 0;
  bool linked_ = false;
  bool closed_ = false;
};

}  // namespace larder::upstream
