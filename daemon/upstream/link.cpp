// The link's nodes, and what their proofs add up to. routing.cpp carries the commands.
#include "daemon/upstream/link.hpp"

#include <set>

#include "base/log.hpp"

namespace larder::upstream {
namespace {

constexpr size_t kMaxNodes = 1000;
// INFO costs the upstream as much as a hundred pings, which is too much for a large fleet to
// send with every probe.
constexpr int64_t kSwapCheckUs = 5'000'000;

std::string name_of_databases(const config::Upstream& settings) {
  return settings.database == config::Upstream::kAll
             ? "the near cache"
             : fmt::format("database {}", settings.database);
}

}  // namespace

Link::Link(EventLoop& loop, commands::Engine& engine, const config::Upstream& settings,
           Certificates certificates, Listener& listener)
    : context_(loop, engine, settings, std::move(certificates)),
      listener_(listener),
      seeds_{settings.endpoint} {
  if (settings.sentinels.empty()) return;
  sentinels_.emplace(context_, [this](const std::string& failure) {
    due_us_ = 0;
    if (!failure.empty()) note_failure(failure, "has lost a Sentinel");
  });
}

void Link::step(int64_t now_us) {
  if (now_us >= due_us_) review(now_us);
  if (now_us >= context_.due_us() || context_.is_resolving()) context_.step();
}

void Link::review(int64_t now_us) {
  due_us_ = INT64_MAX;
  context_.engine.begin_batch();
  if (sentinels_) {
    sentinels_->step(now_us);
    if (const auto& master = sentinels_->master(); master && *master != seeds_[0]) {
      seeds_ = {*master};
      if (!nodes_.empty()) start_afresh("the Sentinels have named another master");
    }
    due_us_ = std::min(due_us_, sentinels_->due_us());
  }
  if (nodes_.empty()) find_first_node(now_us);
  for (const auto& [endpoint, node] : nodes_) {
    node->step(now_us);
    due_us_ = std::min(due_us_, node->due_us());
  }
  confirm(now_us);
  retire_unused_nodes();
  if (up_ && now_us >= next_swap_check_us_) look_for_swaps(now_us);
}

size_t Link::nodes_down() const {
  return std::ranges::count_if(nodes_, [&](const auto& each) {
    const Node& node = *each.second;
    return !node.failure().empty() || (up_ && node.is_linked() && !node.is_source);
  });
}

std::string Link::silence() const {
  if (!up_) return last_failure_;
  const int64_t oldest_us = context_.now_us() - context_.max_stale_us();
  if (sentinels_ && sentinels_->confirmed_us() <= oldest_us) {
    return "too few of its Sentinels confirm the master";
  }
  return is_cluster_ ? "too many of its masters have been silent for max-stale"
                     : "it has been silent for max-stale";
}

int64_t Link::lag_us() const {
  int64_t longest = 0;
  for (const auto& [endpoint, node] : nodes_) longest = std::max(longest, node->lag_us());
  return longest;
}

// ---- Nodes ----

void Link::find_first_node(int64_t now_us) {
  if (now_us < retry_us_) {
    due_us_ = std::min(due_us_, retry_us_);
  } else if (!sentinels_ || sentinels_->confirmed_us() != 0) {
    node_at(seeds_[attempts_ % seeds_.size()]);
  }
}

Node* Link::node_at(const Endpoint& endpoint) {
  if (const auto found = nodes_.find(endpoint); found != nodes_.end()) return found->second.get();
  if (nodes_.size() >= kMaxNodes) {
    last_failure_ = "the cluster has more than 1000 masters";
    return nullptr;
  }
  due_us_ = 0;
  Node::Listener& listener = *this;
  const size_t lap = attempts_ / seeds_.size();
  return (nodes_[endpoint] = std::make_shared<Node>(context_, endpoint, lap, listener)).get();
}

void Link::on_dialled(Connection& tracking) {
  if (sentinels_) check_role(tracking);
  if (!context_.settings.transparent || nodes_.size() > 1) return;
  tracking.send({"COMMAND"}, [this, &tracking](const Value& list) {
    list.kind == Value::kError ? tracking.fail("it answered COMMAND with " + describe_error(list))
                               : listener_.on_command_list(list);
  });
}

void Link::on_invalidation(const Value& keys) {
  if (keys.kind != Value::kArray) listener_.on_all_changed();
  for (const Value& key : keys.elements) listener_.on_changed(key.text);
}

void Link::on_failure(const std::string& failure, bool is_news) {
  due_us_ = 0;
  if (std::ranges::none_of(nodes_, [](const auto& each) { return each.second->is_linked(); })) {
    start_afresh(failure);
  } else if (is_news) {
    note_failure(failure, "has lost a node of its upstream");
  }
}

void Link::start_afresh(const std::string& failure) {
  // Each of a cluster's seeds fails with a different message, so log them only for the first round.
  if (up_ || (failure != last_failure_ && (seeds_.size() == 1 || attempts_ < seeds_.size()))) {
    note_failure(failure, "has no link to its upstream");
  }
  last_failure_ = failure;
  attempts_ = std::exchange(up_, false) ? 0 : attempts_ + 1;
  retry_us_ = context_.now_us() + LinkContext::retry_pause_us(attempts_ + 1);
  is_cluster_ = false;
  slots_.clear();
  for (const auto& [endpoint, node] : std::exchange(nodes_, {})) node->close(failure);
}

void Link::note_failure(const std::string& failure, std::string_view consequence) {
  last_failure_ = failure;
  log::warning("{} {}: {}", name_of_databases(context_.settings), consequence, failure);
}

void Link::retire_unused_nodes() {
  if (!up_) return;
  std::erase_if(nodes_, [&](const auto& each) {
    const auto& [endpoint, node] = each;
    if (slots_.refers_to(*node)) return false;
    // Clients that are blocked or subscribed on a master that hangs would never learn of it.
    if (!node->failure().empty()) context_.close_connections_to(endpoint, "it has been replaced");
    // Keep a node that an exchange still refers to.
    if (node.use_count() > 1) return false;
    // Keep a node that was used just now: a slot may be migrating to it, so it will be asked again.
    if (context_.now_us() < node->last_use_us + context_.probe_interval_us()) return false;
    node->close("it has no slots");
    return true;
  });
}

// ---- Probes ----

Command Link::probe() const {
  const bool discovers = slots_.owner(0) == nullptr && !sentinels_;
  return is_cluster_ || discovers ? Command{"CLUSTER", "SLOTS"} : Command{"PING"};
}

std::string Link::on_probed(Node& node, const Value& reply) {
  due_us_ = 0;
  if (auto map = parse_slot_map(reply, node.endpoint())) {
    // A node that has been taken out of its cluster gives an empty map. Another seed may know more.
    if (map->empty()) return "it knows of no slots; assign them, or name a node of the cluster";
    is_cluster_ = true;
    adopt_map(node, std::move(*map));
  } else {
    // A standalone server answers CLUSTER SLOTS with an error, as does one whose user may not run
    // it. That is accepted only from the url's own address: any other seed was a cluster's node, so
    // its address must now belong to an unrelated server.
    const bool no_cluster = !sentinels_ && !node.is_linked() && node.endpoint() == seeds_[0] &&
                            (reply.text.starts_with("ERR") || reply.text.starts_with("NOPERM"));
    // A server that cannot save refuses PING, but goes on serving reads.
    const bool is_pong = reply.kind == Value::kStatus || reply.text.starts_with("MISCONF");
    if (is_cluster_ || (!is_pong && !no_cluster)) {
      return reply.kind == Value::kError ? "it answered " + describe_error(reply)
                                         : "its CLUSTER SLOTS makes no sense";
    }
    for (int slot = 0; slot < kSlots && !node.is_linked(); ++slot) slots_.move(slot, &node, 0);
  }
  // Tracking begins anew with each connection.
  if (up_ && (!node.is_linked() || !node.is_source))
    listener_.on_untracked(slots_.relying_on(node));
  node.is_source = true;
  return {};
}

// Nodes disagree while news spreads through a cluster. So a slot moves only if this node's map has
// changed for that slot, or if the slot's owner is down. A master that is cut off and has been
// replaced then cannot take its slots back.
void Link::adopt_map(Node& sender, SlotMap map) {
  if (map == sender.last_map && nodes_down() == 0) return;
  const int64_t now_us = context_.now_us();
  const auto now = owners_in(map);
  const SlotMap last_map = sender.last_map.value_or(SlotMap());
  const auto before = owners_in(last_map);
  for (int slot = 0; slot < kSlots; ++slot) {
    const Node* owner = slots_.owner(slot);
    if (now[slot] == nullptr || (owner != nullptr && owner->endpoint() == *now[slot])) continue;
    const bool is_news = before[slot] == nullptr || *before[slot] != *now[slot];
    if (is_news || owner == nullptr || !owner->failure().empty()) {
      slots_.move(slot, node_at(*now[slot]), now_us);
    }
  }
  remember_seeds(map);
  sender.last_map = std::move(map);
}

// Replicas are seeds too, since they are all that is left when a cluster's only master dies.
void Link::remember_seeds(const SlotMap& map) {
  std::set<Endpoint> others;
  for (const SlotRange& range : map) {
    others.insert(range.owner);
    others.insert(range.replicas.begin(), range.replicas.end());
  }
  others.erase(seeds_[0]);
  seeds_.resize(1);
  seeds_.insert(seeds_.end(), others.begin(), others.end());
}

// ---- Proofs ----

// When to give up a silent node: early enough that the other nodes' copies never become stale.
int64_t Link::give_up_time_us(const Node& node) const {
  const std::chrono::microseconds grace = context_.settings.stale_if_error;
  const int64_t time_us = node.proof_us() + context_.max_stale_us() / 4 * 3 + grace.count();
  // If it was the daemon that was held up, give the node time to answer its latest probe.
  return node.is_linked() ? std::max(time_us, node.asked_us() + context_.probe_interval_us())
                          : time_us;
}

void Link::confirm(int64_t now_us) {
  if (const auto settled = slots_.settle(); settled && up_) listener_.on_untracked(*settled);
  std::vector<int64_t> proofs_us;
  for (const int slot : slots_.first_slots()) proofs_us.push_back(slots_.owner(slot)->proof_us());
  // Masters on the smaller side of a partition go on answering after they have been replaced.
  int64_t time_us = time_of_half(std::move(proofs_us));
  if (sentinels_) time_us = std::min(time_us, sentinels_->confirmed_us());
  if (time_us == 0) return;
  agreed_us_ = time_us;
  if (!up_) come_up();

  for (const auto& [endpoint, node] : nodes_) {
    if (!node->is_source || !slots_.refers_to(*node)) continue;
    // Giving a node up gains nothing unless the other nodes have given later proofs.
    if (node->proof_us() + context_.probe_interval_us() < agreed_us_) {
      if (now_us >= give_up_time_us(*node)) {
        node->is_source = false;
        listener_.on_untracked(slots_.relying_on(*node));
        continue;
      }
      due_us_ = std::min(due_us_, give_up_time_us(*node));
    }
    time_us = std::min(time_us, node->proof_us());
  }
  if (time_us > confirmed_us_) listener_.on_confirmed(confirmed_us_ = time_us);
}

std::string_view swaps_in(std::string_view command_statistics) {
  const std::string_view line = info_field(command_statistics, "cmdstat_swapdb");
  return line.substr(0, line.find(','));
}

// Redis sends no invalidation for SWAPDB, so its statistics are the only sign of one.
void Link::look_for_swaps(int64_t now_us) {
  next_swap_check_us_ = now_us + kSwapCheckUs;
  const Node& node = *any_node();
  if (is_cluster_ || !node.is_linked() || !node.run_id()) return;
  node.tracking().send_first({"INFO", "commandstats"}, [this](const Value& reply) {
    if (reply.kind == Value::kError) return;
    const std::string_view calls = swaps_in(reply.text);
    if (swaps_ && swaps_ != calls) listener_.on_all_changed();
    swaps_ = calls;
  });
}

void Link::come_up() {
  listener_.on_all_changed();
  up_ = true;
  ++connects_;
  swaps_.reset();
  next_swap_check_us_ = 0;
  const Node& node = *any_node();
  if (!is_cluster_ && node.run_id()) context_.close_connections_to_other_servers(*node.run_id());
  log::notice("{} is linked to {}{}", name_of_databases(context_.settings),
              context_.settings.shown_url(),
              is_cluster_  ? ", a cluster"
              : sentinels_ ? ", whose master is " + node.endpoint().shown()
                           : "");
}

}  // namespace larder::upstream
