// A client that drives the handshake and the channel by hand, without the library.
#pragma once

#include <fcntl.h>
#include <poll.h>

#include "shm/channel.hpp"
#include "shm/handshake.hpp"
#include "shm/mapping.hpp"
#include "tests/support/calls.hpp"

namespace larder::test {

inline bool polls(const shm::Fd& socket, short events,
                  std::chrono::milliseconds timeout = kPatience) {
  pollfd watched{socket.get(), events, 0};
  return poll(&watched, 1, static_cast<int>(timeout.count())) > 0;
}

inline shm::Fd packet_socket(const std::string& path, decltype(connect) connect_or_bind) {
  const sockaddr_un address = shm::socket_address(path).value_or(sockaddr_un{});
  shm::Fd made(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  require(
      connect_or_bind(made.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
      path);
  return made;
}

template <class Packet>
void await_packet(const shm::Fd& socket, Packet& packet, shm::PassedFds& fds) {
  require(polls(socket, POLLIN) && shm::receive_packet(socket, packet, fds) > 0, "no packet");
}

struct Opening {
  shm::Hello hello{.request_queue_size = sizeof(shm::RequestQueue),
                   .touch_queue_size = sizeof(shm::TouchQueue),
                   .name = {}};
  int seals = F_SEAL_SHRINK | F_SEAL_GROW;
  off_t size = sizeof(shm::Channel);
};

struct RawClient {
  // Sends its hello, and leaves the welcome unread.
  explicit RawClient(shm::Fd connected, const Opening& opening = {})
      : socket(std::move(connected)) {
    const shm::Fd memory(memfd_create("raw", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    require(ftruncate(memory.get(), opening.size) == 0 &&
                fcntl(memory.get(), F_ADD_SEALS, opening.seals) == 0,
            "memfd");
    mapping = shm::Mapping(memory, opening.size, shm::Mapping::kReadWrite);
    shm::send_packet(socket, opening.hello, {memory.get()});
  }
  explicit RawClient(const Daemon& daemon, const Opening& opening = {})
      : RawClient(packet_socket(daemon.socket(), connect), opening) {
    await_packet(socket, welcome, files);
  }

  shm::Channel& channel() const { return *mapping.as<shm::Channel>(); }
  void signal() const { send(socket.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL); }
  bool hung_up(std::chrono::milliseconds timeout = kPatience) const {
    return polls(socket, POLLRDHUP, timeout);
  }

  // One cell, whatever the record claims. Zeros follow the payload.
  void push_unsignalled(const shm::Record& record, std::string_view payload = {}) const {
    shm::Cell cell{};
    std::memcpy(cell.bytes.data(), &record, sizeof record);
    payload.copy(cell.bytes.data() + sizeof record, sizeof cell - sizeof record);
    channel().requests.push(cell);
  }
  void push(const shm::Record& record, std::string_view payload = {}) const {
    push_unsignalled(record, payload);
    signal();
  }

  shm::Status ask(const shm::Record& record) const {
    push(record);
    require(wait_until([&] { return channel().mailbox.number == record.number; }), "no answer");
    return channel().mailbox.status;
  }

  shm::Fd socket;
  shm::Mapping mapping;
  shm::Welcome welcome;
  shm::PassedFds files;
};

}  // namespace larder::test
