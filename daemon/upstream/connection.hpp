// One socket to a server, through hiredis. It never waits.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/event_loop.hpp"
#include "config/upstream.hpp"
#include "daemon/commands/engine.hpp"
#include "daemon/commands/upstream.hpp"

struct redisContext;

namespace larder::upstream {

using reply::Value;
using Command = std::vector<std::string>;
using OnReply = std::function<void(Value)>;

// An upstream's error, cut short and escaped.
std::string describe_error(const Value& error);

// What the connections of one link share.
struct LinkContext {
  EventLoop& loop;
  commands::Engine& engine;
  const config::Upstream& settings;
  // The first. The link acts on it between events, so that no handler destroys its own caller.
  std::string failure{};

  int64_t now_us() const { return engine.clock().monotonic_us(); }
  void fail(const Endpoint& where, std::string_view cause);
};

class Connection {
 public:
  // A host has been resolved to `address`. Messages of a subscription go to `on_message`.
  Connection(LinkContext& shared, Endpoint endpoint, const std::string& address,
             OnReply on_message = nullptr);
  ~Connection();

  // Goes out at the next step. If the connection fails, `on_reply` is never called.
  void send(const Command& command, OnReply on_reply);
  // Sends what it can, and fails if the server has been silent for too long.
  void step(int64_t now_us);

  bool idle() const { return awaited_.empty(); }
  bool has_news() const { return has_news_; }

 private:
  struct Free {
    void operator()(redisContext* context) const;
  };

  void receive();
  void write();
  void fail(std::string_view cause);

  LinkContext& shared_;
  const Endpoint endpoint_;
  OnReply on_message_;
  std::unique_ptr<redisContext, Free> context_;
  std::optional<EventLoop::Watch> watch_;  // gone once it has failed
  // Not hiredis's, which moves all that is left after each write: seconds, for a long value.
  std::string output_;
  size_t sent_ = 0;
  std::deque<OnReply> awaited_;
  int64_t last_progress_us_ = 0;
  bool has_news_ = false;  // commands that no write has been tried for
};

}  // namespace larder::upstream
