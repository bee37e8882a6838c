#pragma once

#include "tests/support/raw_client.hpp"

namespace larder::test {

// Stands between one client and the daemon, and makes the daemon seem to be of another version.
class Relay {
 public:
  Relay(const Daemon& daemon, void (*alter)(shm::Welcome&))
      : socket_(daemon.scratch() / "relay.sock"), listener_(packet_socket(socket_, bind)) {
    require(listen(listener_.get(), 1) == 0, "listen");
    process_ = Process::fork([&] {
      const shm::Fd client(accept(listener_.get(), nullptr, nullptr));
      const shm::Fd upstream = packet_socket(daemon.socket(), connect);
      shm::Hello hello;
      shm::Welcome welcome;
      shm::PassedFds fds;
      await_packet(client, hello, fds);
      shm::send_packet(upstream, hello, {fds[0].get()});
      await_packet(upstream, welcome, fds);
      alter(welcome);
      shm::send_packet(client, welcome, {fds[0].get(), fds[1].get()});
      for (char byte = 0; recv(client.get(), &byte, 1, 0) > 0;) send(upstream.get(), &byte, 1, 0);
      return 0;
    });
  }

  const std::string& socket() const { return socket_; }
  Handle connect_client() const {
    Handle client;
    require_ok(open_client(socket_, client));
    return client;
  }

 private:
  std::string socket_;
  shm::Fd listener_;
  std::optional<Process> process_;
};

}  // namespace larder::test
