// The shared-memory front: admits linked clients, and polls the channels that are busy.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "base/event_loop.hpp"
#include "daemon/commands/seats.hpp"
#include "daemon/ipc/connection.hpp"
#include "shm/handshake.hpp"

namespace larder::ipc {

// What a client is handed. The descriptors are read-only, and outlive the front.
struct Offer {
  shm::Welcome welcome;
  int control_fd;
  int segment_fd;
};

class Front {
 public:
  struct Statistics {
    uint64_t accepted = 0;
    uint64_t rejected = 0;
    uint64_t dropped = 0;
    commands::Accounts::Usage local_reads;
  };

  Front(EventLoop& loop, commands::Commands& commands, const Offer& offer, commands::Seats& seats);
  ~Front();

  // Takes a socket that has just connected.
  void admit(Fd socket, Rights rights);

  // Gives each busy channel a turn, and says whether any had a request.
  bool serve(int64_t now_us);
  bool has_busy_channels() const { return !busy_.empty(); }
  // Before the loop sleeps. False if a request has just come.
  bool park_all();

  // Applies every channel's touches, the idle channels' too.
  void collect_touches();
  // Collects touches, and enforces deadlines.
  void tick(int64_t now_us);
  // When tickets have settled.
  void release_replies();
  // Applies what is queued, and takes no more.
  void shut_down();

  size_t clients() const { return clients_.size(); }
  // Both bring the clients' accounts up to date first.
  const Statistics& statistics();
  void reset_statistics();

 private:
  class Client;
  struct Applicant {
    Fd socket;
    Rights rights{};
    int64_t since_us = 0;
    std::optional<EventLoop::Watch> watch;
  };

  void greet(int fd);
  void refuse(const Fd& socket, shm::Status status, std::string_view reason);
  Result<> check_channel(const shm::Hello& hello, const Fd& memory) const;
  void on_signal(Client& client, uint32_t events);
  void wake(Client& client);
  void close(Client& client);
  void collect_touches(Client& client);

  EventLoop& loop_;
  Connection::Shared shared_;
  Offer offer_;
  commands::Seats& seats_;
  Statistics statistics_;
  std::unordered_map<int, Applicant> applicants_;
  std::vector<std::shared_ptr<Client>> clients_;
  std::vector<Client*> busy_;
  std::vector<Client*> holding_;
  bool has_budget_waiters_ = false;
  std::vector<shm::Touch> touches_;
};

}  // namespace larder::ipc
