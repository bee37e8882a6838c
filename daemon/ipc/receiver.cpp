// Taking requests out of the channel, and running them.
#include "daemon/ipc/receiver.hpp"

#include <cstring>

#include "daemon/ipc/drain.hpp"

namespace larder::ipc {
namespace {

using commands::Reply;
using shm::Op;
using shm::Record;
using shm::Status;

constexpr auto kRelaxed = std::memory_order_relaxed;

// After either of these it is the next client's turn.
constexpr int kWindowsPerTurn = 8;
constexpr int64_t kTurnUs = 500;
constexpr size_t kKeptInboxCells = 64;

bool may_reply_at_length(const Record& record) {
  const shm::OpTraits::Reply reply = shm::traits_of(record.op).reply;
  return reply == shm::OpTraits::kList ||
         (reply == shm::OpTraits::kValue && record.amount > static_cast<int64_t>(kMailboxRoom));
}

// Whether the request is so cheap that reading the clock would be a large part of its cost.
bool is_quick(const Record& record) {
  constexpr uint64_t kShortPayload = 512;
  const shm::OpTraits traits = shm::traits_of(record.op);
  return traits.keys == shm::OpTraits::kOneKey && traits.reply == shm::OpTraits::kShort &&
         record.payload_size() <= kShortPayload;
}

}  // namespace

Receiver::Receiver(Shared& shared, shm::Mapping mapping, std::string_view name, Rights rights,
                   shm::Features features)
    : Client(shared.commands, encoder_, name),
      shared_(shared),
      mapping_(std::move(mapping)),
      channel_(*mapping_.as<shm::Channel>()),
      rights_(rights),
      features_(features) {
  encoder_.on_error = [this](std::string_view error) { count_error(error); };
  if ((features & shm::kSessions) != 0) outbox_ = std::make_unique<Outbox>(shared.transfer_bytes);
  channel_.daemon_features.store(shm::kAllFeatures, kRelaxed);
}

Receiver::~Receiver() {
  channel_.closed.store(1, kRelaxed);
  shm::futex_wake(channel_.client_asleep);
}

void Receiver::fill_inbox() {
  if (!has_unread()) {
    inbox_.clear();
    next_cell_ = 0;
  }
  const size_t before = inbox_.size();
  if (!drain(channel_.requests, shm::kRequestCells, inbox_))
    garbled_ = "its request queue is garbled";
  cells_since_reply_ += inbox_.size() - before;
}

bool Receiver::serve_requests() {
  if (!has_unread() && !hung_up_) fill_inbox();
  if (!has_unread() || awaited_ || waits_for_replies_ || garbled_ != nullptr) return false;
  if (is_throttled()) [[unlikely]] {
    if (!waits_for_journal()) on_holding();
    throttled_ = true;
    return false;
  }
  const bool served = run_requests();
  if (progress().under_way()) return true;
  // The client may be waiting for room in the queue, or for its posts to be applied.
  if (served && !awaited_ && !holds_replies()) wake_client();
  return served;
}

bool Receiver::run_requests() {
  commands::Engine& engine = shared_.commands.engine();
  engine.begin_batch();
  account().take_turn();

  std::optional<store::Budget> budget;
  bool served = false;
  for (int windows = 0; windows < kWindowsPerTurn && has_unread(); ++windows) {
    std::array<Parsed, kWindow>& window = shared_.window;
    size_t count = 0;
    for (size_t cell = next_cell_; count < kWindow && cell < inbox_.size();) {
      if (!parse(cell, window[count])) return served;
      const store::Key& key = window[count].request.key;
      engine.keyspace().dict(key.database).prefetch_bucket(key.hash);
      cell += window[count++].cells;
    }
    for (size_t i = 1; i < count; ++i) {
      const store::Key& key = window[i].request.key;
      engine.keyspace().dict(key.database).prefetch_matches(key.hash);
    }
    for (size_t i = 0; i < count; ++i) {
      const bool timed = !is_quick(window[i].record) || i + 1 == kWindow;
      if (timed && !budget) budget.emplace(engine.clock(), kTurnUs);
      if (!dispatch(window[i])) return served;
      next_cell_ += window[i].cells;
      served = true;
      if (awaited_ || garbled_ != nullptr || (timed && budget->spent()) || is_throttled() ||
          (outbox_ && outbox_->is_full())) {
        return true;
      }
    }
  }
  return served;
}

bool Receiver::parse(size_t cell, Parsed& out) {
  const char* bytes = reinterpret_cast<const char*>(inbox_.data()) + cell * sizeof(shm::Cell);
  Record& record = out.record;
  std::memcpy(&record, bytes, sizeof record);
  const bool streamed = (record.flags & shm::kStreamed) != 0;
  const uint64_t size = record.header_size + (streamed ? 0 : record.payload_size());
  out.cells = shm::cells_for(size);
  if (record.header_size < sizeof record || size > shm::kMaxRecordSize ||
      out.cells > inbox_.size() - cell || record.database >= shm::kDatabases) {
    garbled_ = "it sent a malformed record";
    return false;
  }
  out.request = {.op = record.op,
                 .flags = record.flags,
                 .key = {record.database, {}},
                 .time = record.time,
                 .amount = record.amount};
  if (!streamed) bind_payload(out, {bytes + record.header_size, record.payload_size()});
  return true;
}

void Receiver::bind_payload(Parsed& parsed, std::string_view payload) const {
  const Record& record = parsed.record;
  parsed.request.key =
      shared_.commands.engine().keyspace().key(record.database, {payload.data(), record.key_size});
  parsed.request.value = {payload.data() + record.key_size, record.value_size};
  parsed.request.extra = {parsed.request.value.end(), record.extra_size};
}

// False if the record has to come again: it waits for earlier ones or for the transfer
// budget, or is unfinished.
bool Receiver::dispatch(Parsed& parsed) {
  if (progress().under_way()) return execute(parsed);
  const Record& record = parsed.record;
  // A scribbled index can bring old records round again, and they must not be applied twice.
  if (record.number <= last_number_) {
    garbled_ = "it repeated a request";
    return true;
  }
  if (outbox_ && ((record.flags & shm::kPost) != 0 || record.op == Op::kMore)) [[unlikely]] {
    garbled_ = "its session sent a record that is for the mailbox";
    return true;
  }
  if (outbox_ ? session_must_wait(parsed) : awaits_reply() && !may_follow_posts(parsed))
      [[unlikely]] {
    waits_for_replies_ = true;
    return false;
  }
  if (record.op == Op::kMore) {
    last_number_ = record.number;
    send_more(record);
    return true;
  }
  // Whatever the client was sending or fetching before, it has given up.
  if (transfer_ && transfer_->number != record.number) transfer_.reset();
  const bool starts_upload = record.op == Op::kPiece && record.number != last_upload_;
  waits_for_budget_ = !transfer_ && (starts_upload || may_reply_at_length(record)) &&
                      shared_.transfer_bytes >= kTransferBudget;
  if (waits_for_budget_) return false;
  if (record.op == Op::kPiece) {
    take_piece(parsed);
    return true;
  }

  last_number_ = record.number;
  last_was_post_ = (record.flags & shm::kPost) != 0;
  // The commit's release stores keep this before any of its effects.
  channel_.started.store(record.number, kRelaxed);
  if (const std::optional<Reply> refusal = refusal_of(record)) [[unlikely]] {
    awaited_ = {record.number, last_was_post_};
    executing_ = true;
    complete(*refusal);
    executing_ = false;
    return true;
  }
  if ((record.flags & shm::kStreamed) != 0) {
    auto payload = std::make_shared<const std::string>(std::move(transfer_->payload));
    streamed_payload_ = *payload;
    progress().set_input(std::move(payload));
  }
  return execute(parsed);
}

bool Receiver::may_follow_posts(const Parsed& parsed) {
  const Record& record = parsed.record;
  if ((record.flags & (shm::kPost | shm::kStreamed)) != shm::kPost ||
      rights_ == Rights::kReadOnly || refusal_of(record)) {
    return false;
  }
  commands::Request request = parsed.request;
  return (record.op != Op::kCommand || take_words(request)) &&
         shared_.commands.may_follow(*this, request);
}

std::optional<Reply> Receiver::refusal_of(const Record& record) const {
  if (rights_ == Rights::kReadOnly) {
    // A command is judged by its words, in execute_command().
    if (!shm::only_reads(record.op) && record.op != Op::kCommand) {
      return commands::failure(Status::kPermissionDenied, kOnlyReading);
    }
    if (record.payload_size() > shm::kMaxWantedBytes) {
      return commands::failure(Status::kPermissionDenied,
                               "a request on the read-only socket may have 1 MiB; ask for less");
    }
  }
  if ((record.flags & ~shm::kKnownFlags) != 0) {
    return commands::failure(Status::kIncompatible, commands::kUnknownRequest);
  }
  if ((record.flags & shm::kStreamed) != 0 &&
      (!transfer_ || transfer_->payload.size() != record.payload_size())) {
    return commands::failure(Status::kUnavailable,
                             "the client stalled while sending a long value; try again");
  }
  return std::nullopt;
}

bool Receiver::execute(Parsed& parsed) {
  const Record& record = parsed.record;
  if ((record.flags & shm::kStreamed) != 0) bind_payload(parsed, streamed_payload_);
  transfer_.reset();
  awaited_ = {record.number, last_was_post_};
  executing_ = true;
  const bool finished = record.op == Op::kCommand ? execute_command(parsed.request)
                        : may_detach(record)      ? execute_detached(parsed)
                                                  : shared_.commands.execute(*this, parsed.request);
  executing_ = false;
  if (!finished) {
    awaited_.reset();
    transfer_.emplace(shared_.transfer_bytes, record.number,
                      progress().memory() + encoder_.position());
    return false;
  }
  if (awaits_reply() && last_was_post_) [[unlikely]] {
    forwarded_posts_.push_back(record.number);
    awaited_.reset();
  }
  // A reply that comes later cannot wait for the budget, so it takes its share now.
  // A session's getdel or getex is like a command: its room says nothing of the value's size.
  if (awaited_ && may_reply_at_length(record) && !(outbox_ && shm::changes_keys(record.op))) {
    transfer_.emplace(shared_.transfer_bytes, record.number,
                      std::clamp<int64_t>(record.amount, 0, shm::kMaxValueSize));
  }
  return true;
}

void Receiver::take_piece(const Parsed& parsed) {
  const Record& record = parsed.record;
  const auto total = static_cast<uint64_t>(record.amount);
  if (std::exchange(last_upload_, record.number) != record.number) {
    if (total > shm::kMaxPayloadSize) {
      garbled_ = "it announced a payload over the limit";
      return;
    }
    // A read has only its keys to send.
    if (rights_ == Rights::kReadOnly && total > shm::kMaxWantedBytes) return;
    transfer_.emplace(shared_.transfer_bytes, record.number, total);
    reserve_whole(transfer_->payload, total);
  }
  if (!transfer_) return;  // given up; the request itself will be refused
  if (transfer_->payload.size() + parsed.request.value.size() > transfer_->size) {
    garbled_ = "it sent more than it announced";
    return;
  }
  transfer_->payload += parsed.request.value;
}

bool Receiver::park(bool looks_soon) {
  if (has_replies_to_send()) return false;
  // There is no need for a signal: the daemon itself resumes a client that waits for these.
  if (awaited_ || waits_for_budget_ || waits_for_replies_ || throttled_ ||
      (outbox_ && outbox_->is_full())) {
    return true;
  }
  channel_.daemon_looks_soon.store(looks_soon ? 1 : 0, kRelaxed);
  channel_.daemon_awake.store(0, kRelaxed);
  // Pairs with the fence in Sender::signal(): either the client sees the flags, or this
  // sees the client's record.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (has_unread() || channel_.requests.read_available() != 0) {
    unpark();
    return false;
  }
  if (!looks_soon && inbox_.capacity() > kKeptInboxCells) {
    inbox_ = std::vector<shm::Cell>();
    next_cell_ = 0;
  }
  return true;
}

void Receiver::hang_up() {
  if (!std::exchange(hung_up_, true)) fill_inbox();
  socket_is_full_ = false;
  shared_.commands.leases().release_all(*this);
}

void Receiver::release_leases() {
  // Drop its detached requests first. Otherwise releasing its leases would answer any of them that
  // wait for those leases, and so wake the client again.
  detached_.clear();
  shared_.commands.leases().release_all(*this);
}

uint32_t Receiver::reader_slots() const {
  if ((features_ & shm::kReaderSlots) == 0) return 1;
  return std::min(channel_.last_reader_slot.load(kRelaxed), shm::kSlotsPerChannel - 1) + 1;
}

void Receiver::collect_counts(commands::Accounts::Usage& total) {
  if (garbled_ != nullptr) return;
  const auto since = [](const std::atomic<uint64_t>& count, uint64_t& collected) {
    const uint64_t now = count.load(kRelaxed);
    return now - std::exchange(collected, now);
  };
  counts_collected_.resize(std::max<size_t>(counts_collected_.size(), reader_slots()));
  for (uint32_t slot = 0; slot < counts_collected_.size(); ++slot) {
    const shm::ReadReports reports = shm::reports_in(channel_, slot);
    const uint64_t hits = since(*reports.hits, counts_collected_[slot].hits);
    const uint64_t misses = since(*reports.misses, counts_collected_[slot].misses);
    for (commands::Accounts::Usage* usage : {&account().usage(), &total}) {
      usage->hits += hits;
      usage->misses += misses;
    }
  }
}

void Receiver::collect_touches(uint32_t slot, std::vector<shm::Touch>& touches) {
  if (drain(*shm::reports_in(channel_, slot).touches, shm::kTouches, touches)) return;
  touches.clear();
  garbled_ = "its touch queue is garbled";
  resume();
}

}  // namespace larder::ipc
