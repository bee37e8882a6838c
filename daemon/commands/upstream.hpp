// What commands need from the Valkey or Redis that a database holds copies from. Each call answers
// exactly once, at once or later. Its arguments need last only until it returns.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "config/upstream.hpp"
#include "daemon/commands/key_filter.hpp"
#include "daemon/commands/request.hpp"
#include "daemon/reply/value.hpp"

namespace larder::commands {

class Client;
class Forwarder;

// In one request. An upstream answers nobody while it runs one, and silence makes copies stale.
inline constexpr size_t kMaxUpstreamKeys = size_t{1} << 16;
inline constexpr std::string_view kTooManyUpstreamKeys =
    "a database with an upstream takes at most 65,536 keys at once; split them";

class Upstream {
 public:
  using Done = std::function<void(const Reply&)>;

  virtual ~Upstream() = default;

  virtual const config::Upstream& settings() const = 0;
  // Whether the local copies may be read, and if not, why.
  virtual bool is_fresh(int database) const = 0;
  virtual std::string unavailability() const = 0;

  // Gives the value and deadline of a string that has no local copy.
  virtual void fetch(const store::Key& key, Done done) = 0;
  // Makes a copy of a hash or a set in the background, if it is small enough.
  virtual void fetch_collection(const store::Key& key, shm::Type type) = 0;
  // While the copies are fresh.
  virtual bool knows_absence(const store::Key& key) = 0;
  // Sends a read whose second word is its key. It leaves no copy.
  virtual void ask(int database, Words words, OnValue done) = 0;
  // Deletes the upstream's keys that the filter covers, and their copies, and counts them.
  virtual void delete_matching(int database, KeyFilter filter, std::function<void()> on_progress,
                               OnValue done) = 0;
  // For work on copies that would hold the loop, and so the proof of their freshness, too long.
  virtual void on_next_turn(std::function<void()> work) = 0;
  // A copy has been read.
  virtual void on_hit(const store::Key& key) = 0;

  // In transparent mode: the upstream's own row for a command. Null until it has been linked.
  virtual const Command* describe(Words words) const = 0;
  // The client owns it, and goes before the upstream does.
  virtual std::shared_ptr<Forwarder> open(Client& client) = 0;
};

// One of a transaction's commands.
struct QueuedCommand {
  const Command* command;
  std::vector<std::string> words;
};

// Sends one client's requests. It answers a write once no stale copy of its keys is left.
class Forwarder {
 public:
  virtual ~Forwarder() = default;

  // Whether the request would run after the last one, if it were sent before that one's reply.
  virtual bool can_follow(const Request& request) const = 0;
  // For a record, and for a Redis command.
  virtual void run(const Request& request, Upstream::Done done) = 0;
  virtual void relay(const Request& request, OnValue done) = 0;
  // The client will send no more, so its commands must not block.
  virtual void end_input() = 0;
  // Stops reading replies on the client's own connections, or goes on.
  virtual void pause(bool pauses) = 0;

  // ---- For a Redis client in transparent mode, while it awaits no reply ----

  virtual void watch(int database, Words words, OnValue done) = 0;
  virtual void unwatch() = 0;
  virtual void transact(int database, std::span<const QueuedCommand> queue, OnValue done) = 0;
  // For SUBSCRIBE, UNSUBSCRIBE and their kin, whose confirmations come as pushes.
  virtual void subscribe(int database, Words words, OnValue done) = 0;
  // Gives `pong` once the upstream has answered on the connection for subscriptions.
  virtual void ping_subscriptions(reply::Value pong, OnValue done) = 0;
};

}  // namespace larder::commands
