#include "daemon/ipc/outbox.hpp"

namespace larder::ipc {

void Outbox::add(uint64_t number, const commands::Reply& reply, SharedString owner,
                 uint64_t ticket) {
  Entry& entry = entries_.emplace_back();
  entry.part = {.number = number,
                .status = reply.status,
                .size = static_cast<uint32_t>(reply.data.size()),
                .integer = reply.integer,
                .deadline = reply.deadline,
                .offset = 0,
                .length = 0};
  entry.ticket = ticket;
  if (std::ssize(reply.data) <= shm::kShortValueRoom) {
    entry.short_data = reply.data;
  } else {
    entry.transfer.emplace(transfer_bytes_, number, reply.data.size());
    entry.transfer->reply =
        owner ? SharedBytes{std::move(owner), reply.data} : copy_to_share(reply.data);
  }
  held_ += ticket != 0;
  bytes_ += sizeof entry + entry.unsent();
}

void Outbox::release(const commands::Durability& durability) {
  using Fate = commands::Durability::Fate;
  for (Entry& entry : entries_) {
    if (entry.ticket == 0) continue;
    const Fate fate = durability.fate(entry.ticket);
    if (fate == Fate::kPending) return;
    if (fate == Fate::kLost) put_in_doubt(entry, commands::Durability::kLostMessage);
    entry.ticket = 0;
    --held_;
  }
}

void Outbox::give_up_long_replies() {
  for (Entry& entry : entries_) {
    if (!entry.transfer) continue;
    put_in_doubt(entry,
                 "the request was applied, but its long reply was not collected in time; keep the "
                 "event loop running");
  }
}

void Outbox::put_in_doubt(Entry& entry, std::string_view message) {
  bytes_ = bytes_ - entry.unsent() + message.size();
  entry.transfer.reset();
  entry.short_data = message;
  entry.part.status = shm::Status::kOutcomeUnknown;
  entry.part.size = static_cast<uint32_t>(message.size());
  entry.part.offset = 0;
}

void Outbox::build_packet(std::string& packet) const {
  packet.clear();
  for (const Entry& entry : entries_) {
    shm::ReplyPart part = entry.part;
    if (entry.ticket != 0 || packet.size() + sizeof part >= shm::kMaxReplyPacket) return;
    part.length = static_cast<uint32_t>(
        std::min(entry.unsent(), shm::kMaxReplyPacket - packet.size() - sizeof part));
    packet.append(reinterpret_cast<const char*>(&part), sizeof part)
        .append(entry.data().substr(part.offset, part.length));
  }
}

void Outbox::drop_packet(size_t size) {
  while (size != 0) {
    Entry& entry = entries_.front();
    const size_t length = std::min(entry.unsent(), size - sizeof entry.part);
    size -= sizeof entry.part + length;
    entry.part.offset += static_cast<uint32_t>(length);
    bytes_ -= length;
    if (entry.unsent() != 0) return;
    bytes_ -= sizeof entry;
    entries_.pop_front();
  }
}

}  // namespace larder::ipc
