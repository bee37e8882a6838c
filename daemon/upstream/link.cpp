// The link's nodes, and its rounds. routing.cpp carries the commands.
#include "daemon/upstream/link.hpp"

#include <set>

#include "base/log.hpp"

namespace larder::upstream {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxNodes = 1000;
// Rounds come four times in max-stale, and at least this often.
constexpr std::chrono::microseconds kMaxRoundInterval = 250ms;
// The pause before connecting again grows by the first of these with each failure.
constexpr int64_t kRetryStepUs = 10'000;
constexpr int64_t kMaxRetryUs = 500'000;
constexpr int64_t kResolverPollUs = 1'000;

}  // namespace

Link::Link(EventLoop& loop, commands::Engine& engine, const config::Upstream& settings,
           InvalidationHandler& handler)
    : shared_{loop, engine, settings}, handler_(handler), seeds_{settings.endpoint} {}

void Link::step(int64_t now_us) {
  if (!round_ && now_us >= next_round_us_ && shared_.failure.empty()) begin_round(now_us);
  for (auto& [endpoint, node] : nodes_) node.step(now_us);
  if (!shared_.failure.empty()) start_afresh(now_us);
}

int64_t Link::due_us() const {
  if (!shared_.failure.empty()) return 0;
  // Silence is noticed on the daemon's ticks.
  int64_t due_us = round_ ? INT64_MAX : next_round_us_;
  for (const auto& [endpoint, node] : nodes_) {
    if (node.has_news()) return 0;
    if (node.resolving()) due_us = std::min(due_us, shared_.now_us() + kResolverPollUs);
  }
  return due_us;
}

// ---- Nodes ----

Node* Link::node_at(const Endpoint& endpoint) {
  if (nodes_.size() >= kMaxNodes && !nodes_.contains(endpoint)) {
    shared_.fail(endpoint, "the cluster has more than 1000 masters");
    return nullptr;
  }
  const auto on_invalidation = [this](const Value& keys) {
    if (keys.kind != Value::kArray) handler_.on_all_changed();
    for (const Value& key : keys.elements) handler_.on_changed(key.text);
  };
  const size_t lap = attempts_ / seeds_.size();
  return &nodes_.try_emplace(endpoint, shared_, endpoint, lap, on_invalidation).first->second;
}

void Link::start_afresh(int64_t now_us) {
  const std::string failure = std::exchange(shared_.failure, {});
  // A cluster's seeds each fail in their own words, so after one lap there is no news.
  if (up_ || (failure != last_failure_ && (seeds_.size() == 1 || attempts_ < seeds_.size()))) {
    log::warning("database {} has no link to its upstream: {}", shared_.settings.database, failure);
  }
  last_failure_ = failure;
  attempts_ = std::exchange(up_, false) ? 0 : attempts_ + 1;
  next_round_us_ =
      now_us + std::min(kRetryStepUs * static_cast<int64_t>(attempts_ + 1), kMaxRetryUs);
  round_.reset();
  owners_.clear();
  moved_.clear();
  unsettled_.assign(kSlots, false);
  nodes_.clear();
  shared_.engine.begin_batch();
  while (busy()) finish(pending_.begin(), {Outcome::kLost, failure});
}

// Only between rounds, when no node is in one of its own handlers.
void Link::retire_idle_nodes() {
  if (!is_cluster() || !moved_.empty()) return;
  std::set<const Node*> serving;
  for (int slot = 0; slot < kSlots; ++slot) {
    if (slot == 0 || owners_[slot] != owners_[slot - 1]) serving.insert(owners_[slot]);
  }
  std::erase_if(nodes_, [&](const auto& each) {
    return !serving.contains(&each.second) && each.second.idle();
  });
}

// Replicas too: they are all that is left when a cluster's only master dies.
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

// ---- Rounds ----

void Link::begin_round(int64_t now_us) {
  if (up_) retire_idle_nodes();
  const bool discovers = nodes_.empty();
  if (discovers) node_at(seeds_[attempts_ % seeds_.size()]);
  round_ = {.began_us = now_us, .awaited = nodes_.size()};
  const Command probe = discovers || is_cluster() ? Command{"CLUSTER", "SLOTS"} : Command{"PING"};
  for (auto& [endpoint, node] : nodes_) {
    round_->nodes.push_back(&node);
    node.send(probe, [this, &asked = node](const Value& reply) { on_probed(asked, reply); });
  }
}

void Link::on_probed(Node& node, const Value& reply) {
  if (auto map = parse_slot_map(reply, node.endpoint())) {
    // So answers a node that has been taken out of its cluster. Another seed may know better.
    if (map->empty() && !is_cluster()) {
      return shared_.fail(node.endpoint(),
                          "it knows of no slots; assign them, or name a node of the cluster");
    }
    adopt_map(node, std::move(*map));
  } else {
    // That is how a standalone server, or one whose user is kept from it, answers CLUSTER SLOTS.
    // Only the url may lead to one: any other seed's address has passed to a stranger.
    const bool no_cluster = !up_ && node.endpoint() == seeds_[0] &&
                            (reply.text.starts_with("ERR") || reply.text.starts_with("NOPERM"));
    if (is_cluster() || (reply.kind != Value::kStatus && !no_cluster)) {
      return shared_.fail(node.endpoint(), reply.kind == Value::kError
                                               ? "it answered " + describe_error(reply)
                                               : "its CLUSTER SLOTS makes no sense");
    }
  }
  if (--round_->awaited == 0) ping_invalidations();
}

void Link::ping_invalidations() {
  round_->moved = std::exchange(moved_, {});
  round_->awaited = round_->nodes.size();
  for (Node* node : round_->nodes) {
    node->ping_invalidations([this, sent_us = shared_.now_us()] {
      if (--round_->awaited != 0) return;
      lag_us_ = shared_.now_us() - sent_us;
      end_round();
    });
  }
}

void Link::end_round() {
  const Round round = std::move(*round_);
  round_.reset();
  for (const int slot : round.moved) unsettled_[slot] = false;
  for (const int slot : moved_) unsettled_[slot] = true;
  if (!up_) {
    // It has found the rest of a cluster, which must answer too.
    if (nodes_.size() > round.nodes.size()) return;
    handler_.on_all_changed();
    up_ = true;
    ++connects_;
    log::notice("database {} is linked to {}{}", shared_.settings.database,
                shared_.settings.endpoint.shown(), is_cluster() ? ", a cluster" : "");
  }
  handler_.on_confirmed(round.began_us, round.moved);
  const std::chrono::microseconds max_stale = shared_.settings.max_stale;
  next_round_us_ = round.began_us + std::min(max_stale / 4, kMaxRoundInterval).count();
}

// ---- Slots ----

// Nodes disagree while news spreads, so only what a node has changed its mind about counts. A
// master that is cut off, and has been replaced, cannot then take its slots back.
void Link::adopt_map(Node& sender, SlotMap map) {
  if (map == sender.last_map) return;
  owners_.resize(kSlots);
  const auto now = owners_in(map);
  const SlotMap last_map = sender.last_map.value_or(SlotMap());
  const auto before = owners_in(last_map);
  for (int slot = 0; slot < kSlots; ++slot) {
    if (now[slot] == nullptr || (before[slot] != nullptr && *before[slot] == *now[slot])) continue;
    if (owners_[slot] == nullptr || owners_[slot]->endpoint() != *now[slot]) {
      move_slot(slot, node_at(*now[slot]));
    }
  }
  if (!map.empty()) remember_seeds(map);
  sender.last_map = std::move(map);
}

void Link::move_slot(int slot, Node* owner) {
  Node* const last_owner = std::exchange(owners_[slot], owner);
  if (last_owner == nullptr || last_owner == owner) return;
  unsettled_[slot] = true;
  moved_.push_back(slot);
}

}  // namespace larder::upstream
