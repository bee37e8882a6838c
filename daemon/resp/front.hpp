// The Redis-protocol front: moves bytes between sockets and sessions, and gives each its turn.
#pragma once

#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/event_loop.hpp"
#include "daemon/commands/client_count.hpp"
#include "daemon/resp/hub.hpp"

namespace larder::resp {

class Front {
 public:
  struct Statistics {
    uint64_t accepted = 0;
    uint64_t rejected = 0;
    uint64_t dropped = 0;
    uint64_t bytes_in = 0;
    uint64_t bytes_out = 0;
  };

  Front(EventLoop& loop, commands::Commands& commands, commands::ClientCount& client_count);
  ~Front();

  // Takes a socket that has just connected.
  void admit(Fd socket);

  // Gives a turn to each client that has work left over. Returns whether any client has had a turn
  // since the last call, either here or in an event handler.
  bool serve();
  bool has_work() const { return !ready_.empty(); }
  // Enforces deadlines, and frees idle buffers.
  void tick(int64_t now_us);
  // Called when the journal has made progress: sends the replies that were waiting for it.
  void release_replies();
  // Called before a stop, so that no command which was forwarded to an upstream goes on blocking.
  void end_inputs();
  // Sends what can be sent without waiting, and closes every connection.
  void shut_down();

  size_t clients() const { return clients_.size(); }
  size_t memory() const { return memory_; }
  const Tracking& tracking() const { return hub_.tracking; }
  const Statistics& statistics() const { return statistics_; }
  void reset_statistics() { statistics_ = {}; }

 private:
  class SocketSession;

  void receive(SocketSession& client);
  void send(SocketSession& client);
  void take_turn(SocketSession& client);
  void schedule(SocketSession& client);
  void account(SocketSession& client);
  SocketSession& choose_to_drop() const;
  void keep_within_memory();
  void close(SocketSession& client);

  EventLoop& loop_;
  Hub hub_;
  commands::ClientCount& client_count_;
  std::unordered_map<uint64_t, std::shared_ptr<SocketSession>> clients_;  // by id
  std::vector<uint64_t> ready_;
  std::vector<uint64_t> serving_;
  std::unordered_set<SocketSession*> holding_;
  std::vector<char> buffer_;
  size_t memory_ = 0;
  bool served_ = false;
  Statistics statistics_;
};

}  // namespace larder::resp
