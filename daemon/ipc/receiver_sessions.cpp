// What differs for a session: requests that wait while later ones run, and replies on the socket.
#include "daemon/ipc/receiver.hpp"

namespace larder::ipc {
namespace {

// Each detached read may bring a value of kShortValueRoom bytes, which no budget counts.
constexpr size_t kMaxDetachedReads = 256;
// Twice a session's own limit, which leaves out the requests that have timed out and those
// that end a lease.
constexpr size_t kMaxDetached = 2 * shm::kMaxSessionRequests;
// A request keeps a copy of its key while it waits for an upstream.
constexpr size_t kMaxDetachedKeyBytes = 16 << 20;
constexpr int kPacketsPerTurn = 16;
// A queue that has no room for a record holds at least this many.
constexpr size_t kCellsOfFullQueue = shm::kRequestCells - shm::cells_for(shm::kMaxRecordSize);

}  // namespace

class Receiver::Detached final : public commands::Completion {
 public:
  Detached(Receiver& receiver, const shm::Record& record)
      : number(record.number),
        reads(shm::only_reads(record.op)),
        key_bytes(receiver.has_upstream(record) ? record.key_size : 0),
        receiver_(receiver) {}

  void complete(const commands::Reply& reply) override {
    receiver_.count_failure(reply.status);
    receiver_.outbox_->add(number, reply, nullptr, receiver_.take_ticket());
    receiver_.forget_detached(number);
    receiver_.waits_for_replies_ = false;
    receiver_.resume();
  }

  const uint64_t number;
  const bool reads;
  const size_t key_bytes;

 private:
  Receiver& receiver_;
};

bool Receiver::has_upstream(const shm::Record& record) const {
  return shared_.commands.router().upstream_of(record.database) != nullptr;
}

// Whether the record's reply may come late, and without holding up the records after it.
bool Receiver::may_detach(const shm::Record& record) const {
  if (!outbox_) return false;
  if (record.op == shm::Op::kLease) return true;
  if (!has_upstream(record)) return false;
  if (record.op == shm::Op::kGet) return record.amount <= shm::kShortValueRoom;
  return record.op == shm::Op::kPeek ||
         (shm::changes_keys(record.op) && shm::traits_of(record.op).reply == shm::OpTraits::kShort);
}

bool Receiver::session_must_wait(const Parsed& parsed) {
  const shm::Record& record = parsed.record;
  if (record.op == shm::Op::kRelease) return false;
  if (!may_detach(record)) return awaits_reply();
  if (detached_.size() >= kMaxDetached || detached_key_bytes_ >= kMaxDetachedKeyBytes) return true;
  if (!shm::changes_keys(record.op)) {
    return shm::only_reads(record.op) && detached_reads_ >= kMaxDetachedReads;
  }
  commands::Request request = parsed.request;
  request.reply_to = this;  // may_follow() only checks whether this is set
  return awaits_reply() &&
         ((record.flags & shm::kStreamed) != 0 || !shared_.commands.may_follow(*this, request));
}

bool Receiver::execute_detached(Parsed& parsed) {
  const auto detached = std::make_shared<Detached>(*this, parsed.record);
  detached_.emplace(detached->number, detached);
  detached_reads_ += detached->reads;
  detached_key_bytes_ += detached->key_bytes;
  parsed.request.reply_to = detached.get();
  const bool finished = shared_.commands.execute(*this, parsed.request);
  // A request that needed no upstream and no lease has been answered in the usual way, or will be
  // run again, so it is not detached after all.
  if (!finished || !awaited_) forget_detached(detached->number);
  awaited_.reset();
  return finished;
}

void Receiver::forget_detached(uint64_t number) {
  const auto gone = detached_.extract(number);
  if (!gone) return;
  detached_reads_ -= gone.mapped()->reads;
  detached_key_bytes_ -= gone.mapped()->key_bytes;
}

uint64_t Receiver::take_ticket() {
  const uint64_t ticket = shared_.commands.durability().ticket();
  if (ticket != 0 && !waits_for_journal()) on_holding();
  return ticket;
}

bool Receiver::serve_session() {
  // Send first, since a full outbox stops the requests.
  const bool sent = send_replies();
  const bool served = !outbox_->is_full() && serve_requests();
  // The client may be waiting for room in the queue, and needs a packet to wake it. There may be no
  // reply to send: the pieces of a long value have none, and a request that waits for a lease or an
  // upstream has none yet. So send an empty one.
  if (cells_since_reply_ >= kCellsOfFullQueue && outbox_->empty()) outbox_->add(0, {}, nullptr, 0);
  return send_replies() || sent || served;
}

bool Receiver::send_replies() {
  int packets = 0;
  for (; packets < kPacketsPerTurn && has_replies_to_send(); ++packets) {
    outbox_->build_packet(shared_.packet);
    // A client that has hung up is not waited for, so what its socket does not take is dropped.
    if (!send_packet(shared_.packet) && !hung_up_) {
      socket_is_full_ = true;
      break;
    }
    outbox_->drop_packet(shared_.packet.size());
    cells_since_reply_ = 0;
  }
  return packets != 0;
}

}  // namespace larder::ipc
