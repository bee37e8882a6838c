#include "daemon/server/listening_socket.hpp"

#include <fcntl.h>
#include <grp.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include <filesystem>
#include <limits>

#include "base/log.hpp"
#include "base/text.hpp"
#include "shm/handshake.hpp"
#include "shm/socket_path.hpp"

namespace larder::server {
namespace {

constexpr int kAcceptsAtOnce = 64;
constexpr int kKeepAliveSeconds = 300;

Result<> prepare_folder(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  std::error_code failure;
  // The socket's own mode is the access control.
  fs::path above;
  for (const fs::path& part : folder) {
    above /= part;
    if (fs::create_directory(above, failure)) fs::permissions(above, fs::perms{0755}, failure);
    if (failure) return Error{failure.message()};
  }
  // The default socket's folder may be in /tmp, where another user could have made it first.
  struct stat status {};
  if (folder == fs::path(shm::user_socket()).parent_path() &&
      (lstat(folder.c_str(), &status) != 0 || status.st_uid != geteuid())) {
    return Error{"its folder belongs to another user"};
  }
  return {};
}

Result<> clear_stale_socket(const ListeningSocket::UnixAddress& address, const sockaddr_un& name) {
  struct stat status {};
  if (lstat(address.path.c_str(), &status) != 0) return {};
  if (!S_ISSOCK(status.st_mode)) return Error{"a file that is not a socket has that name"};
  const Fd probe(socket(AF_UNIX, address.type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0 ||
      errno == EAGAIN || errno == EPROTOTYPE) {
    return Error{"another larderd, or another program, is already listening there"};
  }
  if (unlink(address.path.c_str()) != 0) return Error{describe_errno(errno)};
  return {};
}

Result<> grant_access(const ListeningSocket::UnixAddress& address) {
  if (!address.group.empty()) {
    const group* named = getgrnam(address.group.c_str());  // NOLINT(concurrency-mt-unsafe)
    const auto id = named != nullptr ? named->gr_gid : parse_integer(address.group);
    if (!id || *id < 0 || *id >= std::numeric_limits<gid_t>::max()) {
      return Error{fmt::format("there is no group {}", quote(address.group))};
    }
    if (chown(address.path.c_str(), -1, static_cast<gid_t>(*id)) != 0) {
      return Error{fmt::format("this user is not in the group {}", quote(address.group))};
    }
  }
  if (chmod(address.path.c_str(), address.mode) != 0) return Error{describe_errno(errno)};
  return {};
}

}  // namespace

std::optional<ListeningSocket::UnixAddress> ListeningSocket::address_of(const Fd& socket) {
  sockaddr_un name{};
  socklen_t size = sizeof name - 1;  // so that the path always ends in a NUL
  struct stat status {};
  if (!socket || getsockname(socket.get(), reinterpret_cast<sockaddr*>(&name), &size) != 0 ||
      stat(name.sun_path, &status) != 0) {
    return std::nullopt;
  }
  const group* named = getgrgid(status.st_gid);  // NOLINT(concurrency-mt-unsafe)
  return UnixAddress{name.sun_path, SOCK_SEQPACKET, status.st_mode & 0777,
                     named != nullptr ? named->gr_name : std::to_string(status.st_gid)};
}

Result<std::unique_ptr<ListeningSocket>> ListeningSocket::bind(const UnixAddress& address) {
  const auto failure = [&](const std::string& cause) {
    return Error{fmt::format("cannot listen on {}: {}; mend that, or choose another socket",
                             quote(address.path), cause)};
  };
  const auto name = shm::socket_address(address.path);
  if (!name) return failure("the path is too long");
  Result<> step = prepare_folder(std::filesystem::path(address.path).parent_path());
  if (step) step = clear_stale_socket(address, *name);
  if (!step) return failure(step.error().message);

  auto listening =
      std::make_unique<ListeningSocket>(Fd(socket(AF_UNIX, address.type | SOCK_CLOEXEC, 0)));
  const int fd = listening->socket_.get();
  if (::bind(fd, reinterpret_cast<const sockaddr*>(&*name), sizeof *name) != 0) {
    return failure(describe_errno(errno));
  }
  listening->owned_path_ = address.path;
  if (step = grant_access(address); !step) return failure(step.error().message);
  if (listen(fd, SOMAXCONN) != 0) return failure(describe_errno(errno));
  return listening;
}

Result<std::unique_ptr<ListeningSocket>> ListeningSocket::bind(const config::Address& address,
                                                               int port, const PortNames& names) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(address.host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    return Error{fmt::format("cannot listen on {}: {}", address.host, gai_strerror(error))};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> name(found, freeaddrinfo);
  Fd listening(socket(name->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const auto set = [&](int level, int option, int value) {
    setsockopt(listening.get(), level, option, &value, sizeof value);
  };
  if (listening) {
    // Connections inherit these.
    set(SOL_SOCKET, SO_REUSEADDR, 1);
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
    set(IPPROTO_TCP, TCP_KEEPIDLE, kKeepAliveSeconds);
    set(IPPROTO_TCP, TCP_NODELAY, 1);
    if (name->ai_family == AF_INET6) set(IPPROTO_IPV6, IPV6_V6ONLY, 1);
    const auto try_bind = [&] {
      return ::bind(listening.get(), name->ai_addr, name->ai_addrlen) == 0;
    };
    bool bound = try_bind();
    if (!bound && errno == EADDRNOTAVAIL && !address.optional) {
      // At boot the address may not be up yet, and local clients should not wait for the network.
      // Nothing tells that case from a typo, hence the warning. The option covers IPv6 as well.
      log::warning(
          "this machine does not have the address {}, so {} cannot connect there until it does; "
          "if the address is mistyped, correct {} and restart larderd",
          address.host, names.clients, names.bind_setting);
      set(IPPROTO_IP, IP_FREEBIND, 1);
      bound = try_bind();
    }
    if (bound && listen(listening.get(), SOMAXCONN) == 0) {
      return std::make_unique<ListeningSocket>(std::move(listening));
    }
  }
  const int error = errno;
  if (address.optional && (error == EADDRNOTAVAIL || error == EAFNOSUPPORT)) {
    return std::unique_ptr<ListeningSocket>();
  }
  return Error{fmt::format(
      "cannot listen on {} port {}: {}; {}", address.host, port, describe_errno(error),
      error == EAFNOSUPPORT
          ? "under systemd, add the drop-in network.conf"
          : fmt::format("choose another {} or {}", names.port_setting, names.bind_setting))};
}

ListeningSocket::~ListeningSocket() {
  if (!owned_path_.empty()) unlink(owned_path_.c_str());
}

void ListeningSocket::start(EventLoop& loop, std::function<void(Fd)> on_connection) {
  fcntl(socket_.get(), F_SETFL, O_NONBLOCK);
  watch_.emplace(loop, socket_.get(), EPOLLIN, [this, admit = std::move(on_connection)](uint32_t) {
    for (int accepted = 0; accepted < kAcceptsAtOnce; ++accepted) {
      Fd connection(accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (connection) {
        admit(std::move(connection));
      } else if (errno == EAGAIN) {
        return;
      } else if (errno != ECONNABORTED) {
        log::warning("cannot accept a client: {}; raise the limit on open files",
                     describe_errno(errno));
        return watch_->set_events(0);
      }
    }
  });
}

}  // namespace larder::server
