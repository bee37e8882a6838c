// The client's end of one channel, with the socket that it was handed over on.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "client/src/deadline.hpp"
#include "client/src/failure.hpp"
#include "shm/backoff.hpp"
#include "shm/handshake.hpp"
#include "shm/mapping.hpp"
#include "shm/reader_slots.hpp"

namespace larder::client {

// A part of a value.
struct Range {
  std::string_view of(std::string_view value) const {
    return value.substr(std::min(offset, value.size()), length);
  }

  size_t offset = 0;
  size_t length = SIZE_MAX;
};

// What a session's completion is to show of a reply's data.
struct Excerpt {
  Range range{};
  // If set, the completion's integer is what this finds in the data.
  int64_t (*find_integer)(std::string_view data, int database) = nullptr;
};

// A request: the record's sizes and number are filled in when it is sent.
struct Call {
  shm::Record sized_record() const {
    shm::Record sized = record;
    sized.key_size = static_cast<uint32_t>(key.size());
    sized.value_size = static_cast<uint32_t>(value.size());
    sized.extra_size = static_cast<uint32_t>(extra.size());
    return sized;
  }

  shm::Record record;
  std::string_view key{};
  std::string_view value{};
  std::string_view extra{};
  // What a kCommand's words add to its traits.
  shm::Features needs = 0;
  bool only_reads = false;
  Excerpt excerpt{};
};

// Only one thread sends through it. Others may ask how its posts have fared, through the
// last group of functions.
class Sender {
 public:
  enum class Wait { kDone, kTimedOut, kHungUp };

  // Null, with errno set, if there is no memory or descriptor for it.
  static std::shared_ptr<Sender> create(shm::Features features);

  shm::Channel& channel() const { return *mapping_.as<shm::Channel>(); }

  // ---- Opening. None of these waits, except the one that says so. ----

  // Connects and says hello. Returns an errno, or 0. A sender is dialled once.
  int dial(const std::string& path, std::string_view name, uint64_t known_segment_id);
  bool dialled() const { return static_cast<bool>(socket_); }
  int socket() const { return socket_.get(); }
  // True after a hang-up too.
  bool has_packet() const;
  bool wait_for_packet(Deadline& deadline) const;
  // False if the daemon has hung up instead.
  bool receive_welcome(shm::Welcome& welcome, shm::PassedFds& fds);
  // The epoch of the daemon that accepted it, or 0.
  uint64_t epoch() const { return epoch_; }
  shm::Features daemon_features() const { return daemon_features_; }
  uint64_t segment_id() const { return segment_id_; }
  void accept_welcome(const shm::Welcome& welcome) {
    segment_id_ = welcome.segment_id;
    epoch_ = welcome.epoch;
    daemon_features_ = welcome.features;
  }

  // ---- Requests ----

  // Unless this is kDone, the request will never be applied.
  Wait send(Call& call, Deadline& deadline);
  // For the mailbox to answer the request last sent. The deadline starts again if the daemon
  // has reported progress meanwhile.
  Wait await_reply(Deadline& deadline);
  // See Channel::progress.
  uint64_t progress() const { return channel().progress.load(std::memory_order_relaxed); }
  // Once the daemon has hung up: whether it may have applied the request last sent.
  bool may_have_applied() const { return may_have_applied(number_); }
  bool wait_for_hang_up(Deadline& deadline) const;

  // ---- A session's requests, of which many are under way ----

  uint64_t take_number() { return ++number_; }
  // Queues as much as there is room for, and says whether that was all. `streamed` starts at 0.
  bool try_send(const shm::Record& record, std::string_view payload, size_t& streamed);
  // Spins for a moment, and returns whether a packet came. It does not spin if recent
  // attempts have mostly failed.
  bool spin_for_packet();
  bool may_have_applied(uint64_t number) const { return channel().started.load() >= number; }

  // ---- Posts ----

  uint64_t last_post() const { return last_post_.load(std::memory_order_relaxed); }
  // Whether the request with this number, and all before it, are done.
  bool settled(uint64_t number) const;
  Wait await_settled(uint64_t number, Deadline& deadline) const;
  bool hung_up() const;
  // The most severe failure since the last call, among the posts that were refused or were
  // lost with the daemon.
  Status take_post_failure();
  // Nothing more will be sent. The daemon applies what is queued, and then hangs up.
  void finish() { shutdown(socket_.get(), SHUT_WR); }

  // In a forked child: lets go of what is the parent's, without a word to the daemon.
  void disown();

 private:
  template <class Done>
  Wait wait_until(Done done, Deadline& deadline, std::chrono::nanoseconds sleep_slice,
                  shm::Backoff& spinning) const;
  Wait push(const shm::Record& record, std::array<std::string_view, 3> parts, Deadline& deadline);
  bool try_push(const shm::Record& record, std::string_view payload);
  size_t stage(const shm::Record& record, std::array<std::string_view, 3> parts);
  void signal(bool may_wait) const;
  bool answered() const;
  bool poll_socket(short events, timespec limit) const;

  shm::Fd memory_;  // until it is handed over
  shm::Fd socket_;
  shm::Mapping mapping_;
  shm::Features features_ = 0;
  uint64_t epoch_ = 0;
  uint64_t segment_id_ = 0;
  shm::Features daemon_features_ = 0;
  uint64_t number_ = 0;
  std::atomic<uint64_t> last_post_ = 0;
  uint64_t last_reported_loss_ = 0;
  shm::Backoff spinning_;
  std::array<shm::Cell, shm::cells_for(shm::kMaxRecordSize)> staging_;
};

}  // namespace larder::client
