// Putting replies into the channel, once the journal has what they promise.
#include "daemon/ipc/receiver.hpp"

namespace larder::ipc {
namespace {

using commands::Reply;
using shm::Record;
using shm::Status;

// For INFO errorstats, in the words that a Redis client would get. Empty if it is no error.
std::string_view error_code_of(Status status) {
  switch (status) {
    case Status::kOk:
    case Status::kMiss:
    case Status::kConditionFailed:
    case Status::kBufferTooSmall: return {};
    case Status::kOutOfMemory: return "OOM ";
    case Status::kPermissionDenied: return "NOPERM ";
    case Status::kWrongType: return "WRONGTYPE ";
    default: return "ERR ";
  }
}

}  // namespace

void Receiver::count_failure(Status status) {
  if (const std::string_view code = error_code_of(status); !code.empty()) count_error(code);
}

void Receiver::complete(const Reply& reply) {
  count_failure(reply.status);
  answer(reply, reply.data.size() > kMailboxRoom ? shared_.commands.owner_of(reply.data) : nullptr);
}

// `owner` holds the reply's data, or is null.
void Receiver::answer(const Reply& reply, SharedString owner) {
  const Awaited request = *std::exchange(awaited_, std::nullopt);
  if (!executing_) transfer_.reset();
  if (outbox_) {
    outbox_->add(request.number, reply, std::move(owner), take_ticket());
    if (!executing_) resume();
    return;
  }
  if (!request.posted) {
    if (reply.data.size() > kMailboxRoom) {
      transfer_.emplace(shared_.transfer_bytes, request.number, reply.data.size());
      transfer_->reply = {std::move(owner), reply.data};
      if (!transfer_->reply.owner) transfer_->reply = copy_to_share(reply.data);
    }
    fill_mailbox(reply, 0);
    in_mailbox_ = request.number;
  } else if (reply.status != Status::kOk && reply.status != Status::kMiss) {
    note_post_failure(reply.status);
  }
  if (const uint64_t ticket = shared_.commands.durability().ticket();
      ticket != 0 || holds_replies()) {
    hold(ticket, request);
  } else {
    finish(request.number);
    if (!request.posted) deliver(request.number);
  }
  if (!executing_) resume();
}

void Receiver::hold(uint64_t ticket, Awaited request) {
  if (!waits_for_journal()) on_holding();
  if (held_.empty() || held_.back().ticket < ticket) held_.push_back({ticket, request.number});
  held_.back().last = request.number;
  held_.back().has_posts |= request.posted;
  if (!request.posted) held_.back().answered = request.number;
}

void Receiver::release_replies() {
  using Fate = commands::Durability::Fate;
  auto held = held_.begin();
  for (; held != held_.end(); ++held) {
    const Fate fate = shared_.commands.durability().fate(held->ticket);
    if (fate == Fate::kPending) break;
    if (fate == Fate::kLost && held->has_posts) note_post_failure(Status::kOutcomeUnknown);
    finish(held->last);
    // If the mailbox holds a later reply, the client has given up on this one.
    if (held->answered != 0 && held->answered == in_mailbox_) {
      if (fate == Fate::kLost) {
        fill_mailbox(commands::failure(Status::kOutcomeUnknown, commands::Durability::kLostMessage),
                     0);
      }
      deliver(held->answered);
    }
  }
  held_.erase(held_.begin(), held);
  if (outbox_) {
    outbox_->release(shared_.commands.durability());
    resume();
  }
  if (throttled_ && !is_throttled()) {
    throttled_ = false;
    resume();
  }
}

// A client from before collections gets a status that it knows, with the same message.
Status Receiver::known_to_client(Status status) const {
  return status == Status::kWrongType && (features_ & shm::kCollections) == 0
             ? Status::kInvalidArgument
             : status;
}

void Receiver::note_post_failure(Status status) {
  // Store only a worse failure. The client may take the earlier failure at any moment, and writing
  // that back would report it twice.
  const Status earlier = channel_.post_failure.load(std::memory_order_relaxed);
  if (shm::more_severe(earlier, status) != earlier)
    channel_.post_failure.store(known_to_client(status), std::memory_order_relaxed);
}

// Must come before deliver(). Otherwise a daemon that died between the two would leave an answered
// request marked as under way, which would put the posts around it in doubt.
void Receiver::finish(uint64_t number) {
  // Release: pairs with Sender::settled(), which then reads post_failure, and the write's effects.
  channel_.finished.store(number, std::memory_order_release);
}

void Receiver::send_more(const Record& record) {
  const auto offset = static_cast<uint64_t>(record.amount);
  if (transfer_ && offset < transfer_->reply.bytes.size()) {
    fill_mailbox({.data = transfer_->reply.bytes}, offset);
    if (transfer_->reply.bytes.size() - offset <= kMailboxRoom) transfer_.reset();
  } else {
    fill_mailbox(commands::failure(Status::kOutcomeUnknown,
                                   "the client stalled while fetching a long reply"),
                 0);
  }
  deliver(record.number);
}

void Receiver::fill_mailbox(const Reply& reply, size_t offset) {
  shm::Mailbox& mailbox = channel_.mailbox;
  reply.data.copy(mailbox.data.data(), kMailboxRoom, offset);
  mailbox.status = known_to_client(reply.status);
  mailbox.size = static_cast<uint32_t>(reply.data.size());
  mailbox.integer = reply.integer;
  mailbox.deadline = reply.deadline;
}

void Receiver::deliver(uint64_t number) {
  // Release: pairs with Sender::answered(). Sequentially consistent, as is the client's store in
  // Sender::wait_until(): either it sees this number, or wake_client() sees that it sleeps.
  channel_.mailbox.number.store(number);
  wake_client();
}

void Receiver::wake_client() {
  if (channel_.client_asleep.load() == 0) return;
  channel_.client_asleep.store(0, std::memory_order_relaxed);
  shm::futex_wake(channel_.client_asleep);
}

}  // namespace larder::ipc
