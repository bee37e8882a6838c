#include "daemon/metrics/front.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "daemon/metrics/http.hpp"

namespace larder::metrics {
namespace {

// With what is read only to be discarded, such as the body of a request that was refused.
constexpr size_t kMaxReceived = 8 * kMaxRequestSize;

}  // namespace

void Front::admit(Fd socket) {
  if (connections_.size() == kMaxConnections) connections_.pop_front();
  const auto connection = connections_.emplace(connections_.end());
  connection->socket = std::move(socket);
  connection->deadline = Clock::now() + kTimeLimit;
  const auto serve = [this, connection](uint32_t) {
    const bool is_sending = connection->sent < connection->response.size();
    if (!(is_sending ? send(*connection) : receive(*connection))) connections_.erase(connection);
  };
  if (!connection->watch.emplace(loop_, connection->socket.get(), EPOLLIN, serve).active()) {
    connections_.erase(connection);
    return;
  }
  // A request that is here already is answered before a burst of connections can displace it.
  serve(EPOLLIN);
}

void Front::tick(Clock::time_point now) {
  while (!connections_.empty() && connections_.front().deadline <= now) connections_.pop_front();
}

bool Front::receive(Connection& connection) {
  std::array<char, kMaxRequestSize> piece;
  const ssize_t size = recv(connection.socket.get(), piece.data(), piece.size(), 0);
  if (size <= 0) return size < 0 && errno == EAGAIN;
  connection.received += size;
  if (!connection.response.empty()) return connection.received <= kMaxReceived;

  connection.request.append(piece.data(), size);
  std::optional<std::string> response = respond(connection.request, [this] { return page(); });
  if (!response) return true;
  connection.response = std::move(*response);
  return send(connection);
}

bool Front::send(Connection& connection) {
  const std::string_view rest = std::string_view(connection.response).substr(connection.sent);
  const ssize_t size = ::send(connection.socket.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
  if (size < 0 && errno != EAGAIN) return false;
  if (size > 0) connection.sent += size;
  const bool is_done = connection.sent == connection.response.size();
  // Closing a socket that has unread input resets the connection, which could lose the end of the
  // response. So this side only ends its output, and reads on until the client closes.
  if (is_done) shutdown(connection.socket.get(), SHUT_WR);
  connection.watch->set_events(is_done ? EPOLLIN : EPOLLOUT);
  return true;
}

std::string_view Front::page() {
  if (Clock::now() >= page_expires_) {
    page_ = render_();
    page_expires_ = Clock::now() + kPageLifetime;
  }
  return page_;
}

}  // namespace larder::metrics
