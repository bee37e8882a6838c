// A session's connection to the daemon, and the one descriptor that stands for it: an epoll set of
// the socket, which changes with each daemon, and a timer. Nothing here waits.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "client/src/handle.hpp"
#include "shm/session.hpp"

namespace larder::client {

class SessionLink {
 public:
  using Clock = Deadline::Clock;
  // The part's offset and length mean nothing: `data` is whole.
  using OnReply = std::function<void(const shm::ReplyPart& part, std::string data)>;

  enum class News { kNone, kHeard, kHungUp };

  explicit SessionLink(Handle& handle) : handle_(handle), forks_(handle.forks()) {}
  SessionLink(const SessionLink&) = delete;
  SessionLink& operator=(const SessionLink&) = delete;
  ~SessionLink() { close(); }

  Status open_descriptor();
  int descriptor() const { return poll_set_.get(); }
  // In a forked child the socket is gone, and the epoll set and the timer are still the parent's.
  bool is_in_forked_child() const;

  // Makes the descriptor readable by then at the latest.
  void wake_by(Clock::time_point time);
  // Whether that time has come. If so, the caller must say when the next is.
  bool is_due(Clock::time_point now) const { return now >= due_; }
  void wake_at(Clock::time_point time);

  // Takes the next step towards a welcome. OK if there is none to take for now.
  Status connect(bool& may_come_later);
  bool is_welcomed() const { return sender_ != nullptr && sender_->epoch() != 0; }
  bool is_dialled() const { return sender_ != nullptr && sender_->dialled(); }
  // These three need a welcome. After kHungUp, every reply has been passed on.
  Sender& sender() const { return *sender_; }
  // False once the daemon has stopped looking at the queue. Its hang-up is then sure to come.
  bool takes_requests();
  News receive(const OnReply& on_reply);
  void close();
  // Whether the daemon has got further with a long request since this was last asked.
  bool take_progress();

 private:
  Status watch(int fd) const;
  void take_packet(std::string_view packet, const OnReply& on_reply);

  Handle& handle_;
  const uint64_t forks_;
  shm::Fd poll_set_;
  shm::Fd timer_;
  Clock::time_point due_ = Clock::time_point::max();
  Sender* sender_ = nullptr;
  const shm::ControlPage* control_ = nullptr;  // the handle keeps it mapped
  bool has_finished_ = false;
  uint64_t progress_ = 0;
  uint64_t unfinished_number_ = 0;  // of the long reply that is arriving
  std::string unfinished_;
  std::array<char, shm::kMaxReplyPacket> packet_;
};

}  // namespace larder::client
