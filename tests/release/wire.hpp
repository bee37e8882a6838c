// The handshake and the channel as the release has them, in plain numbers. A test that plays one
// side with these does not follow a change to the structs in shm/, and so it notices one.
#pragma once

#include <gtest/gtest.h>
#include <poll.h>

#include <atomic>
#include <cstring>
#include <string>
#include <string_view>

#include "shm/handshake.hpp"
#include "shm/mapping.hpp"
#include "tests/support/calls.hpp"

namespace larder::test {

template <class T>
T load(const char* place) {
  T value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

template <class T>
void store(char* place, T value) {
  std::memcpy(place, &value, sizeof value);
}

// Takes pairs of hex digits and 'quoted text'. Spaces between them are only for the reader.
inline std::string bytes_from(std::string_view listing) {
  std::string bytes;
  while (!listing.empty()) {
    size_t taken = 1;
    if (listing[0] == '\'') {
      taken = listing.find('\'', 1) + 1;
      require(taken != 0, "a quote is not closed");
      bytes += listing.substr(1, taken - 2);
    } else if (listing[0] != ' ') {
      taken = 2;
      bytes += static_cast<char>(std::stoi(std::string(listing.substr(0, 2)), nullptr, 16));
    }
    listing.remove_prefix(taken);
  }
  return bytes;
}

inline void await_input(const shm::Fd& socket) {
  pollfd watched{socket.get(), POLLIN, 0};
  require(poll(&watched, 1, static_cast<int>(kPatience.count())) > 0, "the other side is silent");
}

namespace released {

using Hello = std::array<char, 88>;
using Welcome = std::array<char, 296>;

// The magic number, and the sizes of the two queues.
inline constexpr std::string_view kHelloStart = "'LARDER01' 80000400 48000400";

// These two are from the start of either queue.
inline constexpr size_t kWriteIndex = 0;
inline constexpr size_t kReadIndex = 64;

inline constexpr size_t kChannelSize = 590'464;
inline constexpr size_t kDaemonAwake = 128;
inline constexpr size_t kClientAsleep = 132;
inline constexpr size_t kClosed = 136;
inline constexpr size_t kStarted = 256;
inline constexpr size_t kFinished = 264;
inline constexpr size_t kPostFailure = 272;
inline constexpr size_t kMailbox = 384;
inline constexpr size_t kRequests = 65'920;
inline constexpr size_t kFirstCell = kRequests + 128;
inline constexpr size_t kCellSize = 64;

// Either side's view of a channel. No test sends enough for its request queue to wrap.
class Channel {
 public:
  Channel() = default;
  explicit Channel(const shm::Fd& memory)
      : mapping_(memory, kChannelSize, shm::Mapping::kReadWrite) {
    require(static_cast<bool>(mapping_), "cannot map the channel");
  }

  char* at(size_t offset) const { return mapping_.as<char>() + offset; }
  char* cell(size_t index) const { return at(kFirstCell + index * kCellSize); }
  static size_t cells_for(size_t bytes) { return (bytes + kCellSize - 1) / kCellSize; }

  template <class T>
  std::atomic_ref<T> word(size_t offset) const {
    return std::atomic_ref(*reinterpret_cast<T*>(at(offset)));
  }
  auto write_index() const { return word<uint64_t>(kRequests + kWriteIndex); }
  auto read_index() const { return word<uint64_t>(kRequests + kReadIndex); }

 private:
  shm::Mapping mapping_;
};

}  // namespace released
}  // namespace larder::test
