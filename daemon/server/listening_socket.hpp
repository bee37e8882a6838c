#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/event_loop.hpp"
#include "config/addresses.hpp"

namespace larder::server {

// A listening socket. Connections wait in its backlog until start().
class ListeningSocket {
 public:
  struct UnixAddress {
    std::string path;
    int type;
    uint32_t mode;
    std::string group;  // empty: the daemon's own
  };

  // What messages call a port's clients, and the two settings that say where it listens.
  struct PortNames {
    std::string_view clients;
    std::string_view port_setting;
    std::string_view bind_setting;
  };

  // Where a Unix socket that another program bound is, and who may open it. Nothing if `socket` is
  // not open, or if its file cannot be found.
  static std::optional<UnixAddress> address_of(const Fd& socket);

  // Takes the place of a dead daemon's socket, but not of a live one's, or of any other file.
  static Result<std::unique_ptr<ListeningSocket>> bind(const UnixAddress& address);
  // If this machine does not have the address, an optional one gives null. Any other gives a
  // warning in the log, and a socket that works from the moment that the address comes up.
  static Result<std::unique_ptr<ListeningSocket>> bind(const config::Address& address, int port,
                                                       const PortNames& names);

  explicit ListeningSocket(Fd socket) : socket_(std::move(socket)) {}
  ~ListeningSocket();

  void start(EventLoop& loop, std::function<void(Fd)> on_connection);
  // On every tick: accepts again, if descriptors had run out.
  void resume() { watch_->set_events(EPOLLIN); }

 private:
  Fd socket_;
  std::string owned_path_;
  std::optional<EventLoop::Watch> watch_;
};

}  // namespace larder::server
