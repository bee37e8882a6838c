// One server: a connection for commands, and another that hears which of the keys read on the first
// have changed. Two, because hiredis before 1.0 has no RESP3.
#pragma once

#include <future>

#include "base/result.hpp"
#include "daemon/upstream/connection.hpp"
#include "daemon/upstream/slots.hpp"

namespace larder::upstream {

class Node {
 public:
  // `on_invalidation` gets an array of keys, or nil for all. Each attempt takes the next of a
  // host's addresses.
  Node(LinkContext& shared, Endpoint endpoint, size_t attempt, OnReply on_invalidation);

  // Commands wait until tracking is on.
  void send(const Command& command, OnReply on_reply);
  // Once the node has answered a command. The reply follows every invalidation made before now.
  void ping_invalidations(const std::function<void()>& on_reply);
  void step(int64_t now_us);

  const Endpoint& endpoint() const { return endpoint_; }
  bool idle() const { return tracking_ && commands_->idle(); }
  bool resolving() const { return address_.valid(); }
  bool has_news() const {
    return commands_ && (commands_->has_news() || invalidations_->has_news());
  }

  std::optional<SlotMap> last_map;  // as this node gave it

 private:
  void connect(const std::string& address);
  void log_in(Connection& connection);
  // Fails the link unless the command succeeds.
  void require(Connection& connection, const Command& command, const OnReply& on_reply = nullptr);

  LinkContext& shared_;
  const Endpoint endpoint_;
  OnReply on_invalidation_;
  std::future<Result<std::string>> address_;
  std::optional<Connection> commands_;
  std::optional<Connection> invalidations_;
  bool tracking_ = false;
  std::vector<std::pair<Command, OnReply>> waiting_;
};

}  // namespace larder::upstream
