// The shared-memory front: admits linked clients, and polls the channels that are busy.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "base/event_loop.hpp"
#include "daemon/commands/client_count.hpp"
#include "daemon/ipc/receiver.hpp"
#include "daemon/ipc/report_collector.hpp"
#include "daemon/ipc/touch_collector.hpp"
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

  Front(EventLoop& loop, commands::Commands& commands, const Offer& offer,
        commands::ClientCount& client_count);
  ~Front();

  // Takes a socket that has just connected.
  void admit(Fd socket, Rights rights);

  // Gives each busy channel a turn, and says whether any had a request.
  bool serve(int64_t now_us);
  // Called before the loop sleeps. Returns when serve() must next be called even without a signal,
  // which is at once if a request has just come.
  int64_t park_all(int64_t now_us);

  TouchCollector& touches() { return touches_; }
  // Begins a round of collecting touches, and enforces deadlines.
  void tick(int64_t now_us);
  // When the journal has made progress.
  void release_replies();
  // Applies what is queued, and takes no more.
  void shut_down();

  size_t clients() const { return clients_.size(); }
  // Both bring the clients' accounts up to date first.
  const Statistics& statistics();
  void reset_statistics();

 private:
  class LinkedClient;
  struct NewSocket {
    Fd socket;
    int64_t since_us = 0;
    std::optional<EventLoop::Watch> watch;
  };

  // False if its hello has yet to come.
  bool greet(Fd& socket, Rights rights);
  void welcome(Fd socket, Rights rights, const shm::Hello& hello, const Fd& memory, bool fds_lost);
  void refuse(const Fd& socket, shm::Status status, std::string_view reason);
  Result<> check_channel(const shm::Hello& hello, const Fd& memory) const;
  void on_signal(LinkedClient& client, uint32_t events);
  void wake(LinkedClient& client);
  bool serve(LinkedClient& client, int64_t now_us);
  void close(LinkedClient& client);

  EventLoop& loop_;
  Receiver::Shared shared_;
  Offer offer_;
  commands::ClientCount& client_count_;
  Statistics statistics_;
  ReportCollector reports_;  // outlives the clients
  std::unordered_map<int, NewSocket> awaiting_hello_;
  std::vector<std::shared_ptr<LinkedClient>> clients_;
  std::vector<LinkedClient*> busy_;
  std::vector<LinkedClient*> holding_;
  bool has_budget_waiters_ = false;
  TouchCollector touches_;
};

}  // namespace larder::ipc
