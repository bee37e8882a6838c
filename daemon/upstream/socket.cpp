#include "daemon/upstream/socket.hpp"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <thread>

#include "base/buffers.hpp"
#include "shm/handshake.hpp"

namespace larder::upstream {
namespace {

constexpr size_t kReadSize = 128 << 10;
constexpr size_t kEncryptedAtOnce = 128 << 10;
// Only the kernel can notice that the server of a blocked or subscribed client is gone. It asks
// after this many seconds of quiet, and then three times more.
constexpr int kKeepAliveSeconds = 10;
constexpr int kKeepAliveProbes = 3;

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Result<Addresses> look_up(const std::string& host, int port, int flags) {
  addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    return Error{gai_strerror(error)};
  }
  return Addresses(found, freeaddrinfo);
}

Result<std::string> resolve(const Socket::Target& target) {
  const Result<Addresses> found = look_up(target.endpoint.host, target.endpoint.port, 0);
  if (!found) return found.error();
  std::vector<std::string> addresses;
  for (const addrinfo* each = found->get(); each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    getnameinfo(each->ai_addr, each->ai_addrlen, text.data(), text.size(), nullptr, 0,
                NI_NUMERICHOST);
    addresses.emplace_back(text.data());
  }
  return addresses[target.attempt % addresses.size()];
}

Result<Fd> dial(const sockaddr* address, socklen_t size) {
  Fd fd(socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd || (connect(fd.get(), address, size) != 0 && errno != EINPROGRESS)) {
    return Error{describe_errno(errno)};
  }
  return fd;
}

Result<Fd> dial(const Socket::Target& target) {
  if (target.endpoint.is_unix()) {
    const sockaddr_un address = shm::socket_address(target.endpoint.host).value();
    return dial(reinterpret_cast<const sockaddr*>(&address), sizeof address);
  }
  const Result<Addresses> found = look_up(target.address, target.endpoint.port, AI_NUMERICHOST);
  if (!found) return found.error();
  Result<Fd> fd = dial((*found)->ai_addr, (*found)->ai_addrlen);
  if (!fd) return fd;
  const auto set = [&](int level, int option, int value) {
    setsockopt(fd->get(), level, option, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, kKeepAliveSeconds);
  set(IPPROTO_TCP, TCP_KEEPINTVL, kKeepAliveSeconds);
  set(IPPROTO_TCP, TCP_KEEPCNT, kKeepAliveProbes);
  return fd;
}

}  // namespace

Socket::Socket(EventLoop& loop, Target target, std::unique_ptr<TlsSession> tls, Listener& listener)
    : loop_(loop), target_(std::move(target)), tls_(std::move(tls)), listener_(listener) {
  const Endpoint& endpoint = target_.endpoint;
  if (!target_.address.empty()) return;
  if (endpoint.is_unix() || look_up(endpoint.host, endpoint.port, AI_NUMERICHOST)) {
    target_.address = endpoint.host;
    return;
  }
  // The resolver blocks, for as long as its own settings allow.
  std::packaged_task task([target = target_] { return resolve(target); });
  resolved_ = task.get_future();
  std::thread(std::move(task)).detach();
}

void Socket::step() {
  if (is_resolving()) {
    if (resolved_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    const Result<std::string> address = resolved_.get();
    if (!address) return fail(address.error().message);
    target_.address = *address;
  }
  if (!closed_ && !fd_) connect();
  if (!closed_) write();
}

void Socket::connect() {
  Result<Fd> fd = dial(target_);
  if (!fd) return fail(fd.error().message);
  fd_ = std::move(*fd);
  watch_.emplace(loop_, fd_.get(), EPOLLIN, [this](uint32_t events) {
    listener_.on_progress();
    if ((events & ~EPOLLOUT) != 0) read();
    if (!closed_ && ((events & EPOLLOUT) != 0 || tls_)) write();
  });
  if (!watch_->active()) return fail("the kernel cannot watch another socket");
  std::string none;
  if (const Result<> begun = tls_ ? tls_->decrypt({}, none) : Result<>(); !begun) {
    fail(begun.error().message);
  }
}

void Socket::write() {
  std::string_view bytes = std::string_view(output_).substr(taken_);
  if (tls_) {
    if (encrypted_.empty() && !bytes.empty() && tls_->can_encrypt()) {
      bytes = bytes.substr(0, kEncryptedAtOnce);
      if (const Result<> done = tls_->encrypt(bytes); !done) return fail(done.error().message);
      taken_ += bytes.size();
    }
    tls_->take_output(encrypted_);
    bytes = encrypted_;
  }
  const ssize_t size =
      bytes.empty() ? 0 : send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (size < 0 && errno != EAGAIN) {
    // The server may have said why it hung up.
    const std::string cause = describe_errno(errno);
    if (errno == EPIPE || errno == ECONNRESET) read();
    return fail(cause);
  }
  const size_t sent = std::max<ssize_t>(size, 0);
  tls_ ? void(encrypted_.erase(0, sent)) : void(taken_ += sent);
  // Discard the sent bytes only once they are half of the buffer. That keeps the copying for
  // a long value linear.
  if (taken_ >= output_.size() / 2) output_.erase(0, std::exchange(taken_, 0));
  release_spare(output_, kReadSize);
  release_spare(encrypted_);

  const bool has_more = !encrypted_.empty() || (!output_.empty() && (!tls_ || tls_->can_encrypt()));
  watch_->set_events((is_paused ? 0U : EPOLLIN) | (has_more ? EPOLLOUT : 0U));
  if (output_.empty() && !has_more && std::exchange(ends_output_, false)) {
    shutdown(fd_.get(), SHUT_WR);
  }
}

void Socket::read() {
  std::array<char, kReadSize> buffer;
  const ssize_t size = recv(fd_.get(), buffer.data(), buffer.size(), 0);
  if (size == 0) return fail("it closed the connection");
  if (size < 0) return errno == EAGAIN ? void() : fail(describe_errno(errno));
  const std::string_view bytes(buffer.data(), size);
  if (!tls_) return listener_.on_bytes(bytes);
  std::string plain;
  const Result<> decrypted = tls_->decrypt(bytes, plain);
  listener_.on_bytes(plain);
  if (!decrypted) fail(decrypted.error().message);
}

void Socket::close() {
  closed_ = true;
  resolved_ = {};
  watch_.reset();
  fd_ = {};
}

void Socket::fail(std::string_view cause) {
  if (closed_) return;
  close();
  listener_.on_closed(cause);
}

}  // namespace larder::upstream
