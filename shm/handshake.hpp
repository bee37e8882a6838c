// The two packets that open a SOCK_SEQPACKET connection. Both only ever grow: a reader takes the
// fields it knows. After them the socket carries only the client's wake-up bytes, a session's
// replies, and the hang-up.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "shm/fd.hpp"
#include "shm/features.hpp"
#include "shm/records.hpp"

namespace larder::shm {

inline constexpr uint64_t kHandshakeMagic = 0x3130'5245'4452'414c;  // "LARDER01"

// A string in a fixed field, cut to fit.
template <size_t N>
struct FixedText {
  std::array<char, N> bytes{};

  void assign(std::string_view text) { bytes[text.copy(bytes.data(), N - 1)] = '\0'; }
  std::string_view view() const { return {bytes.data(), strnlen(bytes.data(), N)}; }
};

// Carries the channel's memfd.
struct Hello {
  uint64_t magic = kHandshakeMagic;
  uint32_t request_queue_size = 0;  // sizeof each, as the client's Boost lays them out
  uint32_t touch_queue_size = 0;
  FixedText<64> name;
  uint64_t known_segment_id = 0;
  Features features = kStrings;
};
static_assert(sizeof(Hello) == 96);

// If the status is OK, the packet carries read-only descriptors of the control page and
// the segment, unless the client has them already. They are left out then because a thread
// that only reads never collects its welcome, and Linux limits how many descriptors a user
// may have in flight.
struct Welcome {
  uint64_t magic = kHandshakeMagic;
  Status status = Status::kOk;
  uint32_t segment_format = 0;
  uint64_t epoch = 0;
  uint64_t segment_id = 0;
  uint64_t segment_capacity = 0;
  FixedText<256> refusal;
  Features features = kStrings;
};
static_assert(sizeof(Welcome) == 304);

using PassedFds = std::array<Fd, 2>;

// Neither of these waits or raises SIGPIPE. They return as sendmsg and recvmsg do.
template <class Packet>
ssize_t send_packet(const Fd& socket, Packet packet, std::initializer_list<int> fds) {
  iovec body{&packet, sizeof packet};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(PassedFds))> control{};
  msghdr message{};
  message.msg_iov = &body;
  message.msg_iovlen = 1;
  if (fds.size() != 0) {
    message.msg_control = control.data();
    message.msg_controllen = CMSG_SPACE(fds.size() * sizeof(int));
    cmsghdr* rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(fds.size() * sizeof(int));
    std::memcpy(CMSG_DATA(rights), fds.begin(), fds.size() * sizeof(int));
  }
  return sendmsg(socket.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

// Sets `fds_lost` if descriptors were sent that this process had no room for.
template <class Packet>
ssize_t receive_packet(const Fd& socket, Packet& packet, PassedFds& fds, bool* fds_lost = nullptr) {
  iovec body{&packet, sizeof packet};
  // The kernel closes any descriptors beyond this room.
  alignas(cmsghdr) std::array<char, CMSG_LEN(sizeof(PassedFds))> control{};
  msghdr message{};
  message.msg_iov = &body;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  const ssize_t size = recvmsg(socket.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (fds_lost != nullptr) *fds_lost = (message.msg_flags & MSG_CTRUNC) != 0;
  const cmsghdr* rights = size >= 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (rights != nullptr && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
    for (size_t i = 0; CMSG_LEN((i + 1) * sizeof(int)) <= rights->cmsg_len; ++i) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(rights) + i * sizeof fd, sizeof fd);
      fds[i] = Fd(fd);
    }
  }
  return size;
}

// Nothing if the path is too long.
inline std::optional<sockaddr_un> socket_address(std::string_view path) {
  sockaddr_un address{};
  if (path.size() >= sizeof address.sun_path) return std::nullopt;
  address.sun_family = AF_UNIX;
  path.copy(address.sun_path, path.size());
  return address;
}

}  // namespace larder::shm
