// The link to one upstream: a server, a Sentinel's master or a cluster. It takes commands to
// the right node, and combines its nodes' proofs (see node.hpp) into one time before which no
// change has been missed.
//
// A master of a cluster that falls silent is given up, with the copies that rely on it, so that the
// others can go on. If no node is left, the link starts afresh.
#pragma once

#include <list>
#include <map>

#include "daemon/upstream/sentinels.hpp"
#include "daemon/upstream/slot_table.hpp"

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
  std::vector<Value> replies{};  // one for each command; if atomic and answered, only EXEC's
  // Whether the link will get an invalidation if what was read changes. With
  // Exchange::awaits_invalidations, it also means that the invalidations for the writes have come.
  bool tracked = false;

  // If so, the commands have run, and the error comes from the parser that skipped their reply.
  bool is_too_large() const { return kind == kRefused && error == kSkippedReply; }
};

// Commands that go to one node together. They may be sent again, so several must either be
// atomic or only read.
struct Exchange {
  static constexpr int kAnySlot = -1;

  int database = 0;  // the local one
  int slot = kAnySlot;
  std::vector<Command> commands{};
  // Chooses the connection to use. It gives null if the client has gone.
  std::function<Connection*(Node&)> connection{};
  Connection::Expect expect = Connection::Expect::kReply;
  bool atomic = false;
  bool follows_redirections = true;
  // Set for a client's script, which can return any error, even a false redirection. Its
  // redirection is followed only if a read of this key is redirected too.
  std::optional<std::string> script_key{};
  bool awaits_invalidations = false;
  std::function<void()> on_first_reply{};
  std::function<void(Outcome)> done{};
};

// From the reply to INFO commandstats: a text that changes with each SWAPDB.
std::string_view swaps_in(std::string_view command_statistics);

class Link final : private Node::Listener {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_changed(std::string_view key) = 0;
    virtual void on_all_changed() = 0;
    // Changes in these slots may have been missed.
    virtual void on_untracked(const SlotSet& slots) = 0;
    // Every other change made before `time_us` has been told.
    virtual void on_confirmed(int64_t time_us) = 0;
    // In transparent mode, before the link is up: the reply to COMMAND.
    virtual void on_command_list(const Value& list) = 0;
  };

  Link(EventLoop& loop, commands::Engine& engine, const config::Upstream& settings,
       Certificates certificates, Listener& listener);

  // `done` is called exactly once, at once or later.
  void send(Exchange exchange);
  // Takes a connection that Node::lend() gave, if it is as good as new.
  void take_back(std::shared_ptr<Connection> connection);
  // On every turn of the loop, which may sleep until due_us().
  void step(int64_t now_us);
  int64_t due_us() const { return std::min(due_us_, context_.due_us()); }

  bool up() const { return up_; }
  bool is_cluster() const { return is_cluster_; }
  const SlotTable& slots() const { return slots_; }
  bool busy() const { return !pending_.empty(); }
  size_t nodes() const { return nodes_.size(); }
  size_t nodes_down() const;
  // Why it, or a part of it, last failed. Empty until then.
  const std::string& last_failure() const { return last_failure_; }
  // Why no proof has come for max-stale.
  std::string silence() const;
  // How long the slowest node's last probe took.
  int64_t lag_us() const;
  // The time last passed to Listener::on_confirmed(), or zero.
  int64_t confirmed_us() const { return confirmed_us_; }
  uint64_t connects() const { return connects_; }

 private:
  struct Pending : Exchange {
    size_t bytes = 0;
    int redirections = 0;
    bool asking = false;
    std::shared_ptr<Node> node{};
    std::vector<Value> replies{};
  };
  using Ticket = std::list<Pending>::iterator;

  // link.cpp
  void on_invalidation(const Value& keys) override;
  void on_dialled(Connection& tracking) override;
  Command probe() const override;
  std::string on_probed(Node& node, const Value& reply) override;
  void on_failure(const std::string& failure, bool is_news) override;

  void review(int64_t now_us);
  void find_first_node(int64_t now_us);
  Node* node_at(const Endpoint& endpoint);
  void start_afresh(const std::string& failure);
  void note_failure(const std::string& failure, std::string_view consequence);
  void adopt_map(Node& sender, SlotMap map);
  void remember_seeds(const SlotMap& map);
  void retire_unused_nodes();
  void confirm(int64_t now_us);
  void come_up();
  void look_for_swaps(int64_t now_us);
  int64_t give_up_time_us(const Node& node) const;

  // routing.cpp
  Node* any_node() const;
  void dispatch(Ticket ticket, Node* node);
  void transmit(Ticket ticket, Connection& connection);
  void on_replies(Ticket ticket);
  void on_error(Ticket ticket, Outcome refusal);
  void redirect(Ticket ticket, const Redirection& redirection);
  static void check_role(Connection& tracking);
  void conclude(Ticket ticket, Outcome outcome);
  void finish(Ticket ticket, Outcome outcome);

  LinkContext context_;
  Listener& listener_;
  std::optional<Sentinels> sentinels_;
  std::map<Endpoint, std::shared_ptr<Node>> nodes_;
  std::vector<Endpoint> seeds_;  // addresses to try in turn: the url, then the cluster's nodes
  SlotTable slots_;
  bool is_cluster_ = false;

  std::list<Pending> pending_;
  size_t pending_bytes_ = 0;
  bool up_ = false;
  size_t attempts_ = 0;  // since it was last up
  int64_t retry_us_ = 0;
  int64_t due_us_ = 0;
  int64_t agreed_us_ = 0;  // when half of the masters, or of the Sentinels, were last heard
  int64_t confirmed_us_ = 0;
  int64_t next_swap_check_us_ = 0;
  std::optional<std::string> swaps_;  // the upstream's count of SWAPDB calls, as INFO gave it
  std::string last_failure_;
  uint64_t connects_ = 0;
};

}  // namespace larder::upstream
