// The link to one upstream, standalone or a cluster: it takes commands to the right node, and
// proves, round after round, that no invalidation has been missed.
//
// A round first asks each node something on its command connection. The answer shows that tracking
// was still on and, in a cluster, which slots have moved. It then pings each node's other
// connection, whose reply comes after every invalidation made before the round began.
//
// If any connection fails, some tracking is lost, and the whole link starts afresh.
#pragma once

#include <list>
#include <map>

#include "daemon/upstream/node.hpp"

namespace larder::upstream {

struct Outcome {
  enum Kind : uint8_t {
    kAnswered,
    kRefused,  // `error` is the upstream's
    kNotSent,  // for these two, `error` says why
    kLost,
  };

  Kind kind = kAnswered;
  std::string error{};
  std::vector<Value> replies{};  // if answered, one for each command
  bool tracked = false;          // the link will hear if what was read changes
};

// Commands that go to one node together. They may be sent again, so several must either be atomic
// or only read.
struct Exchange {
  int slot = 0;
  std::vector<Command> commands{};
  bool atomic = false;
  std::function<void(Outcome)> done{};
};

class Link {
 public:
  class InvalidationHandler {
   public:
    virtual ~InvalidationHandler() = default;
    virtual void on_changed(std::string_view key) = 0;
    virtual void on_all_changed() = 0;
    // Every change made before `time_us` has been told, except in the slots that have `moved`.
    virtual void on_confirmed(int64_t time_us, std::span<const int> moved) = 0;
  };

  Link(EventLoop& loop, commands::Engine& engine, const config::Upstream& settings,
       InvalidationHandler& handler);

  void send(Exchange exchange);
  // On every turn of the loop, which may sleep until due_us().
  void step(int64_t now_us);
  int64_t due_us() const;

  bool up() const { return up_; }
  bool is_cluster() const { return !owners_.empty(); }
  bool busy() const { return !pending_.empty(); }
  size_t nodes() const { return nodes_.size(); }
  // Why it last went down, or could not come up. Empty until then.
  const std::string& last_failure() const { return last_failure_; }
  // How long the last round waited behind invalidations.
  int64_t lag_us() const { return lag_us_; }
  uint64_t connects() const { return connects_; }

 private:
  struct Pending : Exchange {
    size_t bytes = 0;
    int redirections = 0;
    std::vector<Value> replies{};
  };
  using Ticket = std::list<Pending>::iterator;

  struct Round {
    int64_t began_us = 0;
    size_t awaited = 0;
    std::vector<Node*> nodes{};
    std::vector<int> moved{};
  };

  // link.cpp
  Node* node_at(const Endpoint& endpoint);
  void start_afresh(int64_t now_us);
  void begin_round(int64_t now_us);
  void on_probed(Node& node, const Value& reply);
  void ping_invalidations();
  void end_round();
  void adopt_map(Node& sender, SlotMap map);
  void move_slot(int slot, Node* owner);
  void retire_idle_nodes();
  void remember_seeds(const SlotMap& map);

  // routing.cpp
  void dispatch(Ticket ticket, Node* node, bool asking);
  void on_replies(Ticket ticket, Node& node, bool asking);
  void finish(Ticket ticket, Outcome outcome);

  LinkContext shared_;
  InvalidationHandler& handler_;
  std::map<Endpoint, Node> nodes_;
  std::vector<Endpoint> seeds_;  // where to begin, in turn: the url, and the cluster as last seen
  std::vector<Node*> owners_;    // by slot; empty unless it is a cluster
  // A slot that has moved is unsettled until the end of a round whose pings came later. By then a
  // migration has invalidated all its keys, and any that are left were never going to be.
  std::vector<bool> unsettled_ = std::vector<bool>(kSlots);
  std::vector<int> moved_;  // and not yet part of a round

  std::list<Pending> pending_;
  size_t pending_bytes_ = 0;
  std::optional<Round> round_;
  int64_t next_round_us_ = 0;
  bool up_ = false;
  size_t attempts_ = 0;  // since it was last up
  std::string last_failure_;
  int64_t lag_us_ = 0;
  uint64_t connects_ = 0;
};

}  // namespace larder::upstream
