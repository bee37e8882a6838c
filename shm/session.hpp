// How the daemon answers a session: a channel whose hello names kSessions. Its requests go through
// the queue as usual, and many may be under way. So its replies come as packets on the socket,
// which an event loop can poll, and the mailbox is not used.
//
// Every request gets one reply, and none is a post. Writes are applied in order. A read or a lease
// may overtake a write that has gone to an upstream, and replies come in any order.
#pragma once

#include "shm/records.hpp"

namespace larder::shm {

inline constexpr size_t kMaxReplyPacket = 32 << 10;
// How many requests a session may have under way.
inline constexpr size_t kMaxSessionRequests = 65'536;
// A kGet whose room for the value is at most this keeps no other request waiting while its value is
// fetched from an upstream.
inline constexpr int64_t kShortValueRoom = 60 << 10;

// A packet holds one or more of these, each followed by `length` bytes of its reply's data. The
// parts of a long reply come one after another. A part with offset 0 starts the reply afresh.
struct ReplyPart {
  uint64_t number;  // the request's number, or 0 just to say that the queue has room again
  Status status;
  uint32_t size;  // of the reply's whole data, which for a failure is its message
  int64_t integer;
  int64_t deadline;
  uint32_t offset;
  uint32_t length;
};
static_assert(sizeof(ReplyPart) == 40);

}  // namespace larder::shm
