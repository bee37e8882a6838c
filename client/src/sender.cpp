#include "client/src/sender.hpp"

#include <fcntl.h>
#include <poll.h>

#include <cstring>

namespace larder::client {
namespace {

using namespace std::chrono_literals;
using shm::Record;

constexpr auto kRelaxed = std::memory_order_relaxed;

// Long enough for a sleeping daemon to wake on a free core. It then answers while this thread still
// runs, and finds the next request before it sleeps again.
constexpr auto kMaxSpin = 100us;
constexpr int kPausesBetweenClockReadings = 32;
// A dying daemon wakes nobody, so a thread that awaits a reply looks at the socket this often.
constexpr auto kReplySleepSlice = 10ms;
// Only a reply is sure to wake a thread, so one that awaits any other progress looks sooner.
constexpr auto kProgressSleepSlice = 200us;
// With less room than this left, posts are coming too fast to wait for the daemon's next look.
constexpr size_t kAmpleRoom = shm::kRequestCells * 3 / 4;

constexpr size_t kMaxInlinePayload = shm::kMaxRecordSize - sizeof(Record);

Record piece_of(const Record& whole) {
  return {.number = whole.number,
          .op = shm::Op::kPiece,
          .amount = static_cast<int64_t>(whole.payload_size())};
}

// It never yields: on a busy host that gives away a whole time slice, where sleeping would not.
template <class Done>
bool spin_until(Done done) {
  // Most replies come before the first reading of the clock.
  for (Deadline deadline(kMaxSpin);;) {
    for (int pauses = 0; pauses < kPausesBetweenClockReadings; ++pauses) {
      if (done()) return true;
      shm::spin_pause();
    }
    // This counts as a failure even if done() is true by now: the daemon may have needed this very
    // core to do its work.
    if (deadline.passed()) return false;
  }
}

template <class Done>
bool spin_if_it_pays(Done done, shm::Backoff& spinning) {
  if (!spinning.should_try()) return false;
  const bool in_time = spin_until(done);
  in_time ? spinning.on_success() : spinning.on_failure();
  return in_time;
}

}  // namespace

std::shared_ptr<Sender> Sender::create(shm::Features features) {
  auto sender = std::shared_ptr<Sender>(new Sender);
  sender->features_ = features;
  const size_t size = shm::channel_size(features);
  sender->memory_ = shm::Fd(memfd_create("larder-channel", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const int memory = sender->memory_.get();
  if (memory < 0 || ftruncate(memory, static_cast<off_t>(size)) != 0 ||
      fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return nullptr;
  }
  sender->mapping_ = shm::Mapping(sender->memory_, size, shm::Mapping::kReadWrite);
  // Zeros are an empty channel. Constructing one would only touch pages that may never be needed.
  return sender->mapping_ ? sender : nullptr;
}

int Sender::dial(const std::string& path, std::string_view name, uint64_t known_segment_id) {
  const auto address = shm::socket_address(path);
  if (!address) return ENAMETOOLONG;
  shm::Fd socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  shm::Hello hello{.request_queue_size = sizeof(shm::RequestQueue),
                   .touch_queue_size = sizeof(shm::TouchQueue),
                   .name = {},
                   .known_segment_id = known_segment_id,
                   .features = features_};
  hello.name.assign(name);
  if (!socket ||
      connect(socket.get(), reinterpret_cast<const sockaddr*>(&*address), sizeof *address) != 0 ||
      shm::send_packet(socket, hello, {memory_.get()}) < 0) {
    return errno;
  }
  socket_ = std::move(socket);
  memory_ = {};
  return 0;
}

bool Sender::poll_socket(short events, timespec limit) const {
  pollfd watched{socket_.get(), events, 0};
  return ppoll(&watched, 1, &limit, nullptr) > 0;
}

bool Sender::has_packet() const { return poll_socket(POLLIN, {}); }

bool Sender::wait_for_packet(Deadline& deadline) const {
  while (!poll_socket(POLLIN, deadline.slice(1h))) {
    if (deadline.passed()) return false;
  }
  return true;
}

bool Sender::wait_for_hang_up(Deadline& deadline) const {
  while (!poll_socket(POLLRDHUP, deadline.slice(1h))) {
    if (deadline.passed()) return false;
  }
  return true;
}

bool Sender::hung_up() const { return !socket_ || poll_socket(POLLRDHUP, {}); }

bool Sender::receive_welcome(shm::Welcome& welcome, shm::PassedFds& fds) {
  return shm::receive_packet(socket_, welcome, fds) > 0;
}

void Sender::disown() {
  memory_ = {};
  socket_ = {};
  mapping_ = {};
}

// ---- Requests ----

template <class Done>
Sender::Wait Sender::wait_until(Done done, Deadline& deadline, std::chrono::nanoseconds sleep_slice,
                                shm::Backoff& spinning) const {
  if (spin_if_it_pays(done, spinning)) return Wait::kDone;
  // Only the daemon clears this, since a thread in sync() may be sleeping on it too.
  std::atomic<uint32_t>& asleep = channel().client_asleep;
  while (!done()) {
    // Sequentially consistent: pairs with Receiver::deliver(), so that no wake-up is lost.
    asleep.store(1);
    if (!done() && channel().closed.load() == 0) {
      shm::futex_wait(asleep, 1, deadline.slice(sleep_slice));
    }
    if (done()) break;
    // The daemon may have answered just before it hung up.
    if (hung_up()) return done() ? Wait::kDone : Wait::kHungUp;
    if (deadline.passed()) return Wait::kTimedOut;
  }
  return Wait::kDone;
}

Sender::Wait Sender::send(Call& call, Deadline& deadline) {
  Record record = call.sized_record();
  record.number = ++number_;
  std::array parts = {call.key, call.value, call.extra};

  if (record.payload_size() > kMaxInlinePayload) [[unlikely]] {
    Record piece = piece_of(record);
    for (std::string_view& part : parts) {
      for (; !part.empty(); part.remove_prefix(piece.value_size)) {
        piece.value_size = static_cast<uint32_t>(std::min(part.size(), kMaxInlinePayload));
        const Wait pushed = push(piece, {part.substr(0, piece.value_size)}, deadline);
        if (pushed != Wait::kDone) return pushed;
      }
    }
    record.flags |= shm::kStreamed;
  }
  const Wait pushed = push(record, parts, deadline);
  if (pushed == Wait::kDone && (record.flags & shm::kPost) != 0)
    last_post_.store(number_, kRelaxed);
  return pushed;
}

// Gives the number of cells.
size_t Sender::stage(const Record& record, std::array<std::string_view, 3> parts) {
  char* const start = reinterpret_cast<char*>(staging_.data());
  std::memcpy(start, &record, sizeof record);
  char* end = start + sizeof record;
  for (const std::string_view part : parts) end = std::copy(part.begin(), part.end(), end);
  return shm::cells_for(end - start);
}

Sender::Wait Sender::push(const Record& record, std::array<std::string_view, 3> parts,
                          Deadline& deadline) {
  const size_t cells = stage(record, parts);

  // Boost would push part of it, and the daemon must never see part of a record.
  shm::RequestQueue& queue = channel().requests;
  const size_t room = queue.write_available();
  if (room < cells) [[unlikely]] {
    signal(/*may_wait=*/false);
    const Wait waited = wait_until([&] { return queue.write_available() >= cells; }, deadline,
                                   kProgressSleepSlice, spinning_);
    if (waited != Wait::kDone) return waited;
  }
  queue.push(staging_.data(), cells);
  signal(/*may_wait=*/(record.flags & shm::kPost) != 0 && room >= kAmpleRoom);
  return Wait::kDone;
}

bool Sender::try_send(const Record& record, std::string_view payload, size_t& streamed) {
  if (payload.size() <= kMaxInlinePayload) return try_push(record, payload);
  for (Record piece = piece_of(record); streamed < payload.size(); streamed += piece.value_size) {
    const std::string_view part = payload.substr(streamed, kMaxInlinePayload);
    piece.value_size = static_cast<uint32_t>(part.size());
    if (!try_push(piece, part)) return false;
  }
  Record last = record;
  last.flags |= shm::kStreamed;
  return try_push(last, {});
}

bool Sender::spin_for_packet() {
  return spin_if_it_pays([this] { return has_packet(); }, spinning_);
}

bool Sender::try_push(const Record& record, std::string_view payload) {
  shm::RequestQueue& queue = channel().requests;
  if (queue.write_available() < shm::cells_for(sizeof record + payload.size())) return false;
  queue.push(staging_.data(), stage(record, {payload}));
  signal(/*may_wait=*/false);
  return true;
}

void Sender::signal(bool may_wait) const {
  // Pairs with the fence in Receiver::park(): either it sees the record, or we see its flags.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (channel().daemon_awake.load(kRelaxed) != 0 ||
      (may_wait && channel().daemon_looks_soon.load(kRelaxed) != 0)) {
    return;
  }
  channel().daemon_awake.store(1, kRelaxed);
  const char byte = 0;
  ::send(socket_.get(), &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

// Acquire, at least: pairs with Receiver::deliver(), which filled the mailbox first.
bool Sender::answered() const { return channel().mailbox.number.load() == number_; }

Sender::Wait Sender::await_reply(Deadline& deadline) {
  for (;; deadline = Deadline(deadline.length())) {
    const uint64_t before = progress();
    const Wait waited =
        wait_until([this] { return answered(); }, deadline, kReplySleepSlice, spinning_);
    if (waited != Wait::kTimedOut || progress() == before) return waited;
  }
}

// ---- Posts ----

bool Sender::settled(uint64_t number) const {
  // Acquire: pairs with Receiver::finish().
  return channel().finished.load(std::memory_order_acquire) >= number;
}

Sender::Wait Sender::await_settled(uint64_t number, Deadline& deadline) const {
  // This may not be the sender's own thread, so it cannot use the sender's Backoff.
  static constinit thread_local shm::Backoff spinning;
  signal(/*may_wait=*/false);
  return wait_until([&] { return settled(number); }, deadline, kProgressSleepSlice, spinning);
}

Status Sender::take_post_failure() {
  // Check settled() again after hung_up(): only once the daemon has hung up is it final.
  const uint64_t last = last_post();
  const bool lost = last > last_reported_loss_ && !settled(last) && hung_up() && !settled(last);
  const Status noted = channel().post_failure.exchange(Status::kOk);
  if (!lost) return noted;
  last_reported_loss_ = last;
  const bool under_way = channel().started > channel().finished;
  return shm::more_severe(noted, under_way ? Status::kOutcomeUnknown : Status::kUnavailable);
}

}  // namespace larder::client
