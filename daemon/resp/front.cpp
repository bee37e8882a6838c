#include "daemon/resp/front.hpp"

#include <netdb.h>
#include <sys/socket.h>

#include "base/log.hpp"
#include "base/text.hpp"
#include "daemon/resp/limits.hpp"
#include "daemon/resp/session.hpp"

namespace larder::resp {
namespace {

constexpr size_t kReadSize = 128 << 10;
constexpr size_t kWriteSize = 1 << 20;
// Closing a socket with unread input resets it, which can destroy the error just sent. So the input
// is first discarded for this long.
constexpr int64_t kLingerUs = 2'000'000;

constexpr std::string_view kUnixAddress = "unixsocket:0";

// As CLIENT LIST shows one end of a socket. `get` is getpeername or getsockname.
std::string address_of(int fd, int (*get)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  get(fd, reinterpret_cast<sockaddr*>(&address), &size);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (address.ss_family == AF_UNIX) return std::string(kUnixAddress);
  getnameinfo(reinterpret_cast<sockaddr*>(&address), size, host.data(), host.size(), port.data(),
              port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return address.ss_family == AF_INET6 ? fmt::format("[{}]:{}", host.data(), port.data())
                                       : fmt::format("{}:{}", host.data(), port.data());
}

}  // namespace

class Front::SocketSession final : public Session {
 public:
  SocketSession(Front& front, Fd client_socket)
      : Session(front.hub_),
        socket(std::move(client_socket)),
        front_(front),
        counted_(front.client_count_) {}

  Fd socket;
  std::optional<EventLoop::Watch> watch;  // gone once the peer can take no more
  uint32_t events = EPOLLIN;              // the epoll events that it waits for
  bool scheduled = false;
  bool input_ended = false;
  bool has_hung_up = false;  // requests that it sent before may be unread, and will still run
  size_t accounted = 0;
  int64_t stalled_since_us = 0;  // 0: it is not waiting for its peer

 private:
  void wake() override {
    front_.schedule(*this);
    front_.account(*this);
    // Check here too, or one message to many subscribers could multiply without bound before any of
    // them has a turn.
    if (front_.memory_ > 2 * kMaxClientMemory && dropped() == nullptr) {
      drop("clients hold too much memory");
    }
  }
  std::string address() const override { return address_of(socket.get(), getpeername); }
  SocketState socket_state() const override {
    const std::string local_address = address_of(socket.get(), getsockname);
    return {local_address, socket.get(), local_address == kUnixAddress,
            watch && (events & EPOLLIN) != 0, watch && (events & EPOLLOUT) != 0};
  }

  Front& front_;
  commands::CountedClient counted_;
};

Front::Front(EventLoop& loop, commands::Commands& commands, commands::ClientCount& client_count)
    : loop_(loop), hub_(commands), client_count_(client_count), buffer_(kReadSize) {}

Front::~Front() = default;

void Front::admit(Fd socket) {
  const int fd = socket.get();
  if (client_count_.full()) {
    constexpr std::string_view kRefusal = "-ERR max number of clients reached\r\n";
    ::send(fd, kRefusal.data(), kRefusal.size(), MSG_NOSIGNAL);
    ++statistics_.rejected;
    return;
  }
  auto client = std::make_shared<SocketSession>(*this, std::move(socket));
  client->watch.emplace(loop_, fd, EPOLLIN, [this, &self = *client](uint32_t events) {
    if (self.wants_input() || self.closing()) receive(self);
    self.has_hung_up |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    take_turn(self);
  });
  if (!client->watch->active()) return;
  ++statistics_.accepted;
  clients_.emplace(client->id, client);
}

// ---- Turns ----

void Front::receive(SocketSession& client) {
  const ssize_t size = recv(client.socket.get(), buffer_.data(), buffer_.size(), 0);
  if (size > 0) {
    statistics_.bytes_in += size;
    client.receive({buffer_.data(), static_cast<size_t>(size)});
  } else if (size == 0 || errno != EAGAIN) {
    client.input_ended = true;
  }
}

void Front::send(SocketSession& client) {
  const std::string_view bytes = client.sendable();
  if (bytes.empty()) return;
  const ssize_t size =
      ::send(client.socket.get(), bytes.data(), std::min(bytes.size(), kWriteSize), MSG_NOSIGNAL);
  if (size >= 0) {
    statistics_.bytes_out += size;
    client.stalled_since_us = 0;
    client.mark_sent(size);
  } else if (errno != EAGAIN) {
    // The peer takes no more replies, but the requests already received still run.
    client.watch.reset();
    client.input_ended = true;
    client.mark_sent(bytes.size());
  }
}

void Front::take_turn(SocketSession& client) {
  served_ = true;
  client.work();
  if (client.dropped() != nullptr) return close(client);
  if (client.input_ended || client.has_hung_up) client.end_input();
  send(client);
  if (client.waits_for_journal()) holding_.insert(&client);
  const bool done = client.is_idle() && client.unsent() == 0;
  if (done && client.input_ended) return close(client);
  if (done && client.closing()) shutdown(client.socket.get(), SHUT_WR);

  if (client.can_work() || (!client.watch && !client.sendable().empty())) schedule(client);
  if (client.watch) {
    const bool reads =
        !client.input_ended && (client.wants_input() || client.can_work() || client.closing());
    client.events = (reads ? EPOLLIN : 0U) | (client.sendable().empty() ? 0U : EPOLLOUT);
    // With no event to wait for, watch only for a hang-up. That is edge-triggered, or it would be
    // reported on every turn until the client can work again.
    client.watch->set_events(client.events == 0 ? EPOLLET | EPOLLRDHUP : client.events);
  }
  account(client);
  if (memory_ > kMaxClientMemory) keep_within_memory();
}

void Front::schedule(SocketSession& client) {
  if (!std::exchange(client.scheduled, true)) ready_.push_back(client.id);
}

bool Front::serve() {
  serving_.swap(ready_);
  for (const uint64_t id : serving_) {
    const auto found = clients_.find(id);
    if (found == clients_.end()) continue;
    found->second->scheduled = false;
    take_turn(*found->second);
  }
  serving_.clear();
  return std::exchange(served_, false);
}

void Front::release_replies() {
  std::erase_if(holding_, [&](SocketSession* client) {
    client->release_replies();
    schedule(*client);
    return !client->waits_for_journal();
  });
}

void Front::close(SocketSession& client) {
  if (client.dropped() != nullptr) {
    ++statistics_.dropped;
    log::warning("dropped the Redis client {} {}: {}", client.id, quote(client.name()),
                 client.dropped());
  }
  memory_ -= client.accounted;
  holding_.erase(&client);
  clients_.erase(uint64_t{client.id});
}

void Front::end_inputs() {
  for (const auto& [id, client] : clients_) {
    client->has_hung_up = true;
    client->end_input();
  }
}

void Front::shut_down() {
  for (const auto& [id, client] : clients_) send(*client);
  holding_.clear();
  clients_.clear();
}

// ---- Limits ----

void Front::account(SocketSession& client) {
  const size_t memory = client.memory();
  memory_ += memory - std::exchange(client.accounted, memory);
}

// Chooses the client that holds most memory, passing over those with CLIENT NO-EVICT. But if the
// NO-EVICT clients alone are past the limit, one of them has to go in any case, so the largest of
// them is chosen first.
Front::SocketSession& Front::choose_to_drop() const {
  size_t held_with_no_evict = 0;
  for (const auto& [id, client] : clients_) {
    if (client->no_evict) held_with_no_evict += client->accounted;
  }
  const bool among_no_evict = held_with_no_evict > kMaxClientMemory;
  const auto rank = [&](const auto& each) {
    return std::pair(each.second->no_evict == among_no_evict, each.second->accounted);
  };
  return *std::ranges::max_element(clients_, {}, rank)->second;
}

void Front::keep_within_memory() {
  for (const auto& [id, client] : clients_) {
    client->release_spare_memory();
    account(*client);
  }
  while (memory_ > kMaxClientMemory) {
    SocketSession& largest = choose_to_drop();
    largest.drop("clients hold over 1 GiB of buffers, and it holds the most");
    close(largest);
  }
}

void Front::tick(int64_t now_us) {
  hub_.tracking.release_spare_memory();
  for (const auto& [id, client] : clients_) {
    client->release_spare_memory();
    account(*client);
    if (!client->closing() && (!client->is_backed_up() || client->holds_replies())) {
      client->stalled_since_us = 0;
    } else if (client->stalled_since_us == 0) {
      client->stalled_since_us = now_us;
    } else if (client->unsent() == 0 && now_us - client->stalled_since_us > kLingerUs) {
      client->input_ended = true;
      schedule(*client);
    } else if (now_us - client->stalled_since_us > kMaxStallUs) {
      client->drop("it has not read its replies for a minute");
    }
  }
}

}  // namespace larder::resp
