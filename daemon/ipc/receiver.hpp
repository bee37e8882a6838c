// The daemon's end of one channel. Nothing in the channel is trusted: requests are copied to
// private memory before they are looked at, and replies go to fixed places.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "daemon/commands/commands.hpp"
#include "daemon/ipc/outbox.hpp"
#include "daemon/ipc/reply_encoder.hpp"
#include "daemon/ipc/transfer.hpp"
#include "shm/mapping.hpp"
#include "shm/reader_slots.hpp"

namespace larder::ipc {

inline constexpr size_t kMailboxRoom = sizeof(shm::Mailbox::data);

enum class Rights { kReadWrite, kReadOnly };

inline constexpr std::string_view kOnlyReading =
    "this is the read-only socket; connect to the other one to write";

class Receiver : public commands::Client {
 public:
  struct Parsed {
    shm::Record record;
    commands::Request request;
    size_t cells = 0;
  };

  // Requests are looked up this many at a time, so that their cache misses overlap.
  static constexpr size_t kWindow = 32;

  // What all the receivers of one front share.
  struct Shared {
    commands::Commands& commands;
    uint64_t transfer_bytes = 0;
    std::array<Parsed, kWindow> window{};
    std::vector<std::string_view> words{};  // of the kCommand in hand
    std::string packet{};                   // of a session's replies
  };

  // The mapping has the size that the client's features call for.
  Receiver(Shared& shared, shm::Mapping mapping, std::string_view name, Rights rights,
           shm::Features features = shm::kStrings);
  ~Receiver() override;

  // Runs a bounded number of requests, and says whether there was any work.
  bool serve() { return outbox_ ? serve_session() : serve_requests(); }
  void complete(const commands::Reply& reply) override;

  // Asks the client to signal its next request, or with `looks_soon` its next request that is not a
  // post. Returns false, and stays awake, if a request has just come.
  bool park(bool looks_soon);
  void unpark() { channel_.daemon_awake.store(1, std::memory_order_relaxed); }
  // Whether its last request was a post, and it would leave the next one unsignalled.
  bool may_post_unsignalled() const {
    return last_was_post_ && (features_ & shm::kPolledPosts) != 0;
  }

  // Whole records that the client left behind are still applied.
  void hang_up();
  // Whether it can be closed: it is garbled, or has hung up and is done.
  bool ended() const {
    return garbled_ != nullptr || (hung_up_ && !has_unread() && !awaited_ && !awaits_reply() &&
                                   held_.empty() && (!outbox_ || outbox_->empty()));
  }
  // Before it is closed.
  void release_leases();
  // Called when the socket has room again after send_packet() has failed.
  void on_socket_room() { socket_is_full_ = false; }
  const char* garbled() const { return garbled_; }

  // Announces the requests whose tickets have settled, and resumes if it is no longer throttled.
  void release_replies();
  bool holds_replies() const { return !held_.empty() || (outbox_ && outbox_->holds_replies()); }
  bool waits_for_journal() const { return holds_replies() || throttled_; }

  // How many of the channel's reader slots have been in use.
  uint32_t reader_slots() const;
  void collect_touches(uint32_t slot, std::vector<shm::Touch>& touches);
  // Adds the local reads since the last call to the client's account, and to `total`.
  void collect_counts(commands::Accounts::Usage& total);

  bool waits_for_budget() const { return waits_for_budget_; }
  void give_up_transfer() {
    if (!awaited_) transfer_.reset();
    if (outbox_) outbox_->give_up_long_replies();
  }

 protected:
  // Called outside serve(), when a reply has come or the channel has proved to be garbled.
  virtual void resume() = 0;
  // It has begun to wait for the journal, and needs release_replies() until it no longer does.
  virtual void on_holding() = 0;
  // For a session. False if its socket has no room, and then it needs on_socket_room().
  virtual bool send_packet(std::string_view packet) = 0;

 private:
  // A session's request that waits for an upstream or a lease, while later ones run.
  class Detached;

  struct Awaited {
    uint64_t number;
    bool posted;
  };

  // Requests that are done, and wait for the journal.
  struct Held {
    uint64_t ticket;
    uint64_t last;          // the last request's number
    uint64_t answered = 0;  // the last that was not a post
    bool has_posts = false;
  };

  std::string objection(const commands::Command& command) const override;
  void on_late_reply(reply::Value reply) override;
  void report_progress() override { channel_.progress.fetch_add(1, std::memory_order_relaxed); }

  bool has_unread() const { return next_cell_ < inbox_.size(); }
  void fill_inbox();
  bool serve_requests();
  bool run_requests();
  bool parse(size_t cell, Parsed& out);
  void bind_payload(Parsed& parsed, std::string_view payload) const;
  bool dispatch(Parsed& parsed);
  std::optional<commands::Reply> refusal_of(const shm::Record& record) const;
  bool execute(Parsed& parsed);
  bool may_follow_posts(const Parsed& parsed);
  bool take_words(commands::Request& request);
  bool execute_command(commands::Request& request);
  void complete_command(bool had_effect);
  void count_failure(shm::Status status);
  void answer(const commands::Reply& reply, SharedString owner);
  void take_piece(const Parsed& parsed);
  void send_more(const shm::Record& record);
  void hold(uint64_t ticket, Awaited request);
  shm::Status known_to_client(shm::Status status) const;
  void note_post_failure(shm::Status status);
  void fill_mailbox(const commands::Reply& reply, size_t offset);
  void deliver(uint64_t number);
  void wake_client();
  void finish(uint64_t number);

  // receiver_sessions.cpp
  bool serve_session();
  bool has_upstream(const shm::Record& record) const;
  bool may_detach(const shm::Record& record) const;
  bool session_must_wait(const Parsed& parsed);
  bool execute_detached(Parsed& parsed);
  void forget_detached(uint64_t number);
  uint64_t take_ticket();
  bool has_replies_to_send() const { return outbox_ && outbox_->has_packet() && !socket_is_full_; }
  bool send_replies();

  Shared& shared_;
  shm::Mapping mapping_;
  shm::Channel& channel_;
  const Rights rights_;
  const shm::Features features_;
  ReplyEncoder encoder_;
  std::vector<commands::Accounts::Usage> counts_collected_;  // by reader slot
  std::vector<shm::Cell> inbox_;
  size_t next_cell_ = 0;
  std::optional<Awaited> awaited_;
  std::deque<uint64_t> forwarded_posts_;  // that an upstream has yet to answer
  std::vector<Held> held_;
  uint64_t in_mailbox_ = 0;  // the request whose reply is there
  std::optional<Transfer> transfer_;
  std::string_view streamed_payload_;  // of the request in hand, whose progress keeps it
  uint64_t last_number_ = 0;
  uint64_t last_upload_ = 0;
  const char* garbled_ = nullptr;
  bool executing_ = false;
  bool waits_for_budget_ = false;
  bool waits_for_replies_ = false;  // to its earlier requests
  bool throttled_ = false;
  bool hung_up_ = false;
  bool last_was_post_ = false;

  std::unique_ptr<Outbox> outbox_;  // only a session has one
  std::unordered_map<uint64_t, std::shared_ptr<Detached>> detached_;
  size_t detached_reads_ = 0;
  size_t detached_key_bytes_ = 0;
  bool socket_is_full_ = false;
  size_t cells_since_reply_ = 0;  // taken from the queue
};

}  // namespace larder::ipc
