// What a client and a daemon can do. Each names its features in the handshake, and relies on none
// that the other has not named. Bits are never reused.
#pragma once

#include <cstdint>

namespace larder::shm {

using Features = uint64_t;

// The requests on strings. A packet that is too short to name any features has this one alone.
inline constexpr Features kStrings = 1 << 0;
// A post need not be signalled while Channel::daemon_looks_soon is set.
inline constexpr Features kPolledPosts = 1 << 1;
// The channel is followed by reader slots. A client names this only for a channel that has them.
inline constexpr Features kReaderSlots = 1 << 2;
// The daemon keeps the segment's own control page up to date.
inline constexpr Features kControlInSegment = 1 << 3;
// The daemon runs Op::kCommand, and has Redis's commands on strings and scripts.
inline constexpr Features kCommands = 1 << 4;
// The daemon has hashes, sets, sorted sets and lists. The client knows Status::kWrongType.
inline constexpr Features kCollections = 1 << 5;
// Replies come on the socket; see session.hpp. A client names this only for a session's channel.
inline constexpr Features kSessions = 1 << 6;
// The channel ends with queues for the reports of a recording; see recording.hpp.
inline constexpr Features kRecording = 1 << 7;
// The daemon has the command DELMATCH, and raises Channel::progress while it runs one.
inline constexpr Features kDeleteMatching = 1 << 8;

// What a client names for every channel.
inline constexpr Features kClientFeatures =
    kStrings | kPolledPosts | kControlInSegment | kCommands | kCollections | kRecording;
inline constexpr Features kAllFeatures =
    kClientFeatures | kReaderSlots | kSessions | kDeleteMatching;

}  // namespace larder::shm
