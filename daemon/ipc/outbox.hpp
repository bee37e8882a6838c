// The replies that a session's socket has yet to take, as shm/session.hpp lays them out.
#pragma once

#include <deque>
#include <optional>
#include <string>

#include "daemon/commands/durability.hpp"
#include "daemon/ipc/transfer.hpp"
#include "shm/session.hpp"

namespace larder::ipc {

class Outbox {
 public:
  // Long replies count against `transfer_bytes`.
  explicit Outbox(uint64_t& transfer_bytes) : transfer_bytes_(transfer_bytes) {}

  // `owner` holds the reply's data, or is null. A ticket other than 0 holds this reply back, and
  // the later ones with it.
  void add(uint64_t number, const commands::Reply& reply, SharedString owner, uint64_t ticket);
  // Lets go of the replies whose tickets have settled.
  void release(const commands::Durability& durability);
  // For a client that has stalled.
  void give_up_long_replies();

  bool empty() const { return entries_.empty(); }
  bool holds_replies() const { return held_ != 0; }
  bool has_packet() const { return !empty() && entries_.front().ticket == 0; }
  // While it is full, no more of the client's requests are run.
  bool is_full() const { return bytes_ >= kMaxBytes; }

  void build_packet(std::string& packet) const;
  // Once the socket has taken what build_packet() gave.
  void drop_packet(size_t size);

 private:
  static constexpr size_t kMaxBytes = 1 << 20;

  struct Entry {
    std::string_view data() const { return transfer ? transfer->reply.bytes : short_data; }
    size_t unsent() const { return part.size - part.offset; }

    shm::ReplyPart part{};  // its offset is that of the next byte to send
    uint64_t ticket = 0;
    std::string short_data;
    std::optional<Transfer> transfer;
  };

  void put_in_doubt(Entry& entry, std::string_view message);

  uint64_t& transfer_bytes_;
  std::deque<Entry> entries_;
  size_t held_ = 0;
  size_t bytes_ = 0;  // of the entries, and of their unsent data
};

}  // namespace larder::ipc
