// The front for metrics-port. It runs in the daemon's loop, and never waits for a socket.
#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <optional>
#include <string>

#include "base/event_loop.hpp"

namespace larder::metrics {

class Front {
 public:
  // One more takes the place of the oldest, so that idle connections cannot shut a scraper out.
  static constexpr size_t kMaxConnections = 16;
  // From connecting to the end of the response.
  static constexpr std::chrono::seconds kTimeLimit{5};
  // A page is served again for this long, which bounds the time that rendering takes from the loop.
  static constexpr std::chrono::milliseconds kPageLifetime{100};

  using Clock = std::chrono::steady_clock;

  Front(EventLoop& loop, std::function<std::string()> render)
      : loop_(loop), render_(std::move(render)) {}

  // Takes a non-blocking socket that has just connected.
  void admit(Fd socket);
  // Closes the connections whose time is up.
  void tick(Clock::time_point now);

 private:
  struct Connection {
    Fd socket;
    Clock::time_point deadline;
    std::optional<EventLoop::Watch> watch;
    std::string request;
    size_t received = 0;   // with whatever came after the request
    std::string response;  // empty until the request is whole
    size_t sent = 0;
  };

  // Both say whether the connection stays open.
  bool receive(Connection& connection);
  static bool send(Connection& connection);
  std::string_view page();

  EventLoop& loop_;
  std::function<std::string()> render_;
  std::list<Connection> connections_;  // oldest first
  std::string page_;
  Clock::time_point page_expires_;
};

}  // namespace larder::metrics
