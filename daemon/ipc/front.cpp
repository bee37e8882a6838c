#include "daemon/ipc/front.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/log.hpp"
#include "base/text.hpp"
#include "shm/backoff.hpp"

namespace larder::ipc {
namespace {

using shm::Status;

constexpr int64_t kHelloTimeoutUs = 5'000'000;
// A channel with no request for this long leaves the polling set, even if other channels keep the
// loop awake. It is two polling intervals, so that posts a millisecond apart never need a signal.
constexpr int64_t kIdleUs = 2 * shm::kPostPollUs;
constexpr int64_t kClosingSliceUs = 500;
// A signal's byte means nothing, and the socket is watched for edges, so the bytes are left unread
// until this many have come. The socket holds a few hundred.
constexpr int kSignalsAtOnce = 16;
constexpr uint32_t kClientEvents = EPOLLIN | EPOLLRDHUP | EPOLLET;

}  // namespace

class Front::LinkedClient final : public Receiver {
 public:
  // `channel` is what `mapping` holds.
  LinkedClient(Front& front, shm::Mapping mapping, shm::Channel& channel, Fd client_socket,
               const shm::Hello& hello, Rights rights)
      : Receiver(front.shared_, std::move(mapping), hello.name.view(), rights, hello.features),
        socket(std::move(client_socket)),
        reports(front.reports_, *this, channel, hello.features),
        front_(front),
        counted_(front.client_count_) {}

  Fd socket;
  std::optional<EventLoop::Watch> watch;
  size_t index = 0;  // in clients_
  bool busy = false;
  int unread_signals = 0;
  int64_t last_served_us = 0;
  TouchCollector::Source touches{*this};
  ReportCollector::Source reports;
  // The loop has promised to look at the channel even after sleeping, so posts are not signalled.
  bool polled_for_posts = false;
  shm::Backoff polling;

 private:
  void resume() override { front_.wake(*this); }
  void on_holding() override { front_.holding_.push_back(this); }
  bool send_packet(std::string_view packet) override {
    if (send(socket.get(), packet.data(), packet.size(), MSG_DONTWAIT | MSG_NOSIGNAL) >= 0) {
      return true;
    }
    // Hang up only on a client that has stopped listening. Any other would see the hang-up and send
    // its unstarted requests again, while this daemon still applied them from the queue.
    if (errno == EPIPE || errno == ECONNRESET) shutdown(socket.get(), SHUT_RDWR);
    if (watch) watch->set_events(kClientEvents | EPOLLOUT);
    return false;
  }

  Front& front_;
  commands::CountedClient counted_;
};

Front::Front(EventLoop& loop, commands::Commands& commands, const Offer& offer,
             commands::ClientCount& client_count)
    : loop_(loop),
      shared_{commands},
      offer_(offer),
      client_count_(client_count),
      reports_(commands.operations().recording(), statistics_.rejected),
      touches_(commands.engine().evictor().tracker()) {
  commands.engine().evictor().collect_touches_with([this] { touches_.collect(); });
}

Front::~Front() { shared_.commands.engine().evictor().collect_touches_with(nullptr); }

// ---- Admission ----

void Front::admit(Fd socket, Rights rights) {
  if (greet(socket, rights)) return;
  const int fd = socket.get();
  NewSocket& pending = awaiting_hello_[fd];
  pending.socket = std::move(socket);
  pending.since_us = shared_.commands.engine().clock().monotonic_us();
  pending.watch.emplace(loop_, fd, EPOLLIN, [this, fd, rights](uint32_t) {
    // The watch goes first, since a client that is admitted gets another for the same descriptor.
    Fd waiting = std::move(awaiting_hello_.at(fd).socket);
    awaiting_hello_.erase(fd);
    greet(waiting, rights);
  });
}

bool Front::greet(Fd& socket, Rights rights) {
  shm::Hello hello{.magic = 0, .name = {}};
  shm::PassedFds passed;
  bool fds_lost = false;
  const ssize_t size = shm::receive_packet(socket, hello, passed, &fds_lost);
  if (size < 0 && errno == EAGAIN) return false;
  if (size > 0) welcome(std::move(socket), rights, hello, passed[0], fds_lost);
  return true;
}

void Front::welcome(Fd socket, Rights rights, const shm::Hello& hello, const Fd& memory,
                    bool fds_lost) {
  if (client_count_.full()) {
    return refuse(socket, Status::kUnavailable,
                  fmt::format("too many clients: each thread that writes counts as one, and "
                              "maxclients is {}; raise it, or use fewer threads",
                              client_count_.limit));
  }
  if (fds_lost && !memory) {
    return refuse(socket, Status::kUnavailable,
                  "the daemon is out of descriptors; raise its limit on open files");
  }
  if (const Result<> checked = check_channel(hello, memory); !checked) {
    return refuse(socket, Status::kIncompatible, checked.error().message);
  }
  shm::Mapping mapping(memory, shm::channel_size(hello.features), shm::Mapping::kReadWrite);
  if (!mapping) {
    return refuse(socket, Status::kUnavailable,
                  fmt::format("the daemon cannot map the channel: {}; raise its limits on memory",
                              describe_errno(errno)));
  }
  const ssize_t sent =
      hello.known_segment_id == offer_.welcome.segment_id
          ? shm::send_packet(socket, offer_.welcome, {})
          : shm::send_packet(socket, offer_.welcome, {offer_.control_fd, offer_.segment_fd});
  // A client that has gone already still has its touches counted.
  if (sent < 0 && errno != EPIPE && errno != ECONNRESET) {
    return refuse(socket, Status::kUnavailable,
                  "the daemon cannot pass descriptors: " + describe_errno(errno));
  }
  shm::Channel& channel = *mapping.as<shm::Channel>();
  auto client = std::make_shared<LinkedClient>(*this, std::move(mapping), channel,
                                               std::move(socket), hello, rights);
  client->watch.emplace(loop_, client->socket.get(), kClientEvents,
                        [this, &self = *client](uint32_t events) { on_signal(self, events); });
  if (!client->watch->active()) return;
  client->index = clients_.size();
  clients_.push_back(client);
  ++statistics_.accepted;
  wake(*client);
}

void Front::refuse(const Fd& socket, Status status, std::string_view reason) {
  ++statistics_.rejected;
  shm::Welcome answer;
  answer.status = status;
  answer.refusal.assign(reason);
  shm::send_packet(socket, answer, {});
}

Result<> Front::check_channel(const shm::Hello& hello, const Fd& memory) const {
  if (hello.magic != shm::kHandshakeMagic) return Error{"this socket is for Larder's library"};
  if (hello.request_queue_size != sizeof(shm::RequestQueue) ||
      hello.touch_queue_size != sizeof(shm::TouchQueue)) {
    return Error{"the client's Boost lays out its queues differently; use the daemon's liblarder"};
  }
  // Unless it is plain memory that cannot shrink, touching it could raise SIGBUS or block.
  const int seals = fcntl(memory.get(), F_GET_SEALS);
  struct stat status {};
  struct statfs file_system {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(memory.get(), &status) != 0 ||
      status.st_size < static_cast<off_t>(shm::channel_size(hello.features)) ||
      fstatfs(memory.get(), &file_system) != 0 || file_system.f_type != TMPFS_MAGIC) {
    return Error{"the channel is not a sealed memfd of the right size"};
  }
  return {};
}

// ---- Serving ----

void Front::on_signal(LinkedClient& client, uint32_t events) {
  if ((events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0) {
    client.watch.reset();
    client.hang_up();
    return wake(client);
  }
  if ((events & EPOLLOUT) != 0) {
    client.watch->set_events(kClientEvents);
    client.on_socket_room();
  }
  if (++client.unread_signals == kSignalsAtOnce) {
    client.unread_signals = 0;
    std::array<mmsghdr, 4 * kSignalsAtOnce> ignored{};  // one edge can stand for several
    recvmmsg(client.socket.get(), ignored.data(), ignored.size(), MSG_DONTWAIT, nullptr);
  }
  wake(client);
}

void Front::wake(LinkedClient& client) {
  client.unpark();
  client.polled_for_posts = false;
  if (std::exchange(client.busy, true)) return;
  client.last_served_us = shared_.commands.engine().clock().monotonic_us();
  touches_.activate(client.touches);
  busy_.push_back(&client);
}

bool Front::serve(LinkedClient& client, int64_t now_us) {
  const bool served = client.serve();
  has_budget_waiters_ |= client.waits_for_budget();
  if (served) {
    // `now_us` is older than any long request of this turn. While a transfer is under way, read the
    // clock again, so that this time does not count toward the transfer's timeout.
    client.last_served_us =
        shared_.transfer_bytes == 0 ? now_us : shared_.commands.engine().clock().monotonic_us();
  }
  if (client.polled_for_posts && (served || now_us - client.last_served_us >= kIdleUs)) {
    served ? client.polling.on_success() : client.polling.on_failure();
    client.polled_for_posts = false;
    client.unpark();
  }
  return served;
}

bool Front::serve(int64_t now_us) {
  bool served = false;
  std::optional<store::Budget> for_closing;
  // By index: serving one client can wake another.
  for (size_t i = 0; i < busy_.size();) {
    LinkedClient& client = *busy_[i];
    served |= serve(client, now_us);
    const bool ended = client.ended();
    bool leaves = false;
    if (!ended) {
      leaves = now_us - client.last_served_us >= kIdleUs && client.park(/*looks_soon=*/false);
    } else {
      if (!for_closing) for_closing.emplace(shared_.commands.engine().clock(), kClosingSliceUs);
      shared_.commands.engine().begin_batch();
      leaves = !for_closing->spent() && touches_.retire(client.touches);
    }
    if (!leaves) {
      ++i;
      continue;
    }
    client.busy = false;
    busy_[i] = busy_.back();
    busy_.pop_back();
    if (ended) close(client);
  }
  if (has_budget_waiters_ && shared_.transfer_bytes < kTransferBudget) {
    has_budget_waiters_ = false;
    for (const auto& client : clients_) {
      if (client->waits_for_budget()) wake(*client);
    }
    return true;
  }
  return served;
}

int64_t Front::park_all(int64_t now_us) {
  int64_t due_us = INT64_MAX;
  std::erase_if(busy_, [&](LinkedClient* client) {
    const bool polled = client->polled_for_posts ||
                        (client->may_post_unsignalled() && client->polling.should_try());
    if (client->ended() || !client->park(/*looks_soon=*/polled)) {
      due_us = now_us;
      return false;
    }
    if (polled) due_us = std::min(due_us, now_us + shm::kPostPollUs);
    client->busy = client->polled_for_posts = polled;
    return !polled;
  });
  return due_us;
}

void Front::close(LinkedClient& client) {
  client.release_leases();
  reports_.retire(client.reports);
  client.collect_counts(statistics_.local_reads);
  if (client.garbled() != nullptr) {
    ++statistics_.dropped;
    log::warning("dropped the client {}: {}", quote(client.name()), client.garbled());
  }
  if (client.waits_for_journal()) std::erase(holding_, &client);
  const size_t index = client.index;
  std::swap(clients_[index], clients_.back());
  clients_[index]->index = index;
  clients_.pop_back();
}

void Front::release_replies() {
  std::erase_if(holding_, [&](LinkedClient* client) {
    client->release_replies();
    if (client->ended()) wake(*client);
    return !client->waits_for_journal();
  });
}

void Front::shut_down() {
  awaiting_hello_.clear();
  for (const auto& client : clients_) {
    client->hang_up();
    wake(*client);
  }
  // Closing a client can free the budget that another's post is waiting for.
  const auto has_ended = [](const LinkedClient* client) { return client->ended(); };
  while (serve(0) || std::ranges::any_of(busy_, has_ended)) {
  }
}

// ---- Housekeeping ----

void Front::tick(int64_t now_us) {
  touches_.begin_round(now_us);
  shared_.commands.operations().recording().cancel_if_abandoned();
  if (shared_.transfer_bytes != 0) {
    const int64_t patience = has_budget_waiters_ ? kContendedTransferTimeoutUs : kTransferTimeoutUs;
    for (const auto& client : clients_) {
      if (!client->busy && !client->waits_for_journal() &&
          now_us - client->last_served_us > patience)
        client->give_up_transfer();
    }
  }
  std::erase_if(awaiting_hello_,
                [&](const auto& each) { return now_us - each.second.since_us > kHelloTimeoutUs; });
}

const Front::Statistics& Front::statistics() {
  for (const auto& client : clients_) client->collect_counts(statistics_.local_reads);
  return statistics_;
}

void Front::reset_statistics() {
  statistics();
  statistics_ = {};
}

}  // namespace larder::ipc
