// Sends one client's requests to an upstream, and answers each once no stale copy is left of
// what it has written.
//
// In transparent mode a Redis client has connections of its own, as it would without Larder, so it
// may block, watch and subscribe, and its long replies delay nobody else. Other clients share one.
#pragma once

#include "daemon/upstream/near_cache.hpp"

namespace larder::upstream {

// Which copies a request makes stale.
struct Effects {
  void add(const commands::Command& command, Words words);

  std::vector<std::string> keys{};
  bool writes = false;
  bool writes_any_key = false;  // only the upstream's invalidations can tell
  bool writes_all_keys = false;
  bool voids_leases = true;
};

class Forwarder final : public commands::Forwarder, public std::enable_shared_from_this<Forwarder> {
 public:
  using Request = commands::Request;
  using OnValue = commands::OnValue;

  Forwarder(NearCache& cache, commands::Client& client)
      : cache_(cache), link_(cache.link()), client_(client) {}
  ~Forwarder() override;

  // forwarder.cpp
  bool can_follow(const Request& request) const override;
  void relay(const Request& request, OnValue done) override;
  void end_input() override;
  void pause(bool pauses) override;
  // forwarder_records.cpp
  void run(const Request& request, commands::Upstream::Done done) override;
  // forwarder_state.cpp
  void watch(int database, Words words, OnValue done) override;
  void unwatch() override;
  void transact(int database, std::span<const commands::QueuedCommand> queue,
                OnValue done) override;
  void subscribe(int database, Words words, OnValue done) override;
  void ping_subscriptions(Value pong, OnValue done) override;

 private:
  using OnOutcome = std::function<void(Outcome)>;

  // Where a request was sent. A request that goes the same way as the last cannot overtake it.
  struct Way {
    bool is_own;
    const Node* owner;
    uint64_t slots_version;

    bool operator==(const Way&) const = default;
  };
  struct Watch {
    int slot;
    std::shared_ptr<Connection> connection{};
    bool has_failed = false;
  };

  // forwarder.cpp
  bool is_transparent() const { return cache_.settings().transparent; }
  bool needs_own_connection(const commands::Command* command) const;
  // The one slot of these keys. Nothing if a cluster has them in several.
  template <class ForEachKey>
  std::optional<int> common_slot(ForEachKey for_each_key) const;
  std::optional<int> slot_of_command(const commands::Command& command, Words words) const;
  Way way_to(int slot, bool is_own) const;
  // With no commands yet.
  Exchange exchange_for(int database, int slot, const commands::Command* command);
  const std::shared_ptr<Connection>& own_connection(Node& node);
  // The outcome has the replies of all parts, in order.
  void send(std::vector<Exchange> parts, Effects effects, OnOutcome done);
  void relay_with_deadline(const Request& request, OnValue done);

  // forwarder_records.cpp
  void write(const Request& request, commands::Upstream::Done done);
  void run_on_database(const Request& request, commands::Upstream::Done done);

  // forwarder_state.cpp
  void on_push(Value push);
  void close_client_on_failure(Connection& connection, std::function<bool(Forwarder&)> has_state);

  NearCache& cache_;
  Link& link_;
  commands::Client& client_;
  std::optional<Way> last_way_;
  std::map<Endpoint, std::shared_ptr<Connection>> own_;
  bool may_have_left_state_ = false;  // on the connections in `own_`
  bool input_ended_ = false;
  bool is_cut_off_ = false;  // a command was blocked when input ended, so no later one may run
  std::optional<Watch> watch_;
  std::shared_ptr<Connection> subscriber_;
  int64_t subscriptions_ = 0;
  int64_t shard_subscriptions_ = 0;
};

inline constexpr std::string_view kCrossSlot =
    "CROSSSLOT a cluster cannot change keys of several slots in one step; give them one {tag}, or "
    "write them one by one";

template <class ForEachKey>
std::optional<int> Forwarder::common_slot(ForEachKey for_each_key) const {
  int slot = Exchange::kAnySlot;
  bool is_common = true;
  if (!link_.is_cluster()) return slot;
  for_each_key([&](std::string_view key) {
    const int last = std::exchange(slot, slot_of(key));
    is_common &= last == slot || last == Exchange::kAnySlot;
  });
  return is_common ? std::optional(slot) : std::nullopt;
}

}  // namespace larder::upstream
