// What one client thread and the daemon share, in a memfd that the client made. The daemon trusts
// none of it. Fields never move: a new one takes padding, or goes at the end.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <boost/lockfree/spsc_queue.hpp>
#include <climits>
#include <cstdint>
#include <ctime>

#include "shm/features.hpp"
#include "shm/records.hpp"
#include "shm/touch.hpp"

namespace larder::shm {

struct alignas(64) Cell {
  std::array<char, 64> bytes;
};

constexpr size_t cells_for(uint64_t bytes) { return (bytes + sizeof(Cell) - 1) / sizeof(Cell); }

// A record takes whole cells, and is pushed whole or not at all. Longer payloads go in pieces.
inline constexpr size_t kMaxRecordSize = 32 << 10;
inline constexpr size_t kRequestCells = 4095;
using RequestQueue = boost::lockfree::spsc_queue<Cell, boost::lockfree::capacity<kRequestCells>>;

inline constexpr size_t kTouches = 32767;
using TouchQueue = boost::lockfree::spsc_queue<Touch, boost::lockfree::capacity<kTouches>>;

// The answer to the one request that the client is waiting for.
struct Mailbox {
  std::atomic<uint64_t> number;  // written last
  Status status;
  // The size of the reply's whole data, which may take several kMore requests to fetch. A
  // failure's data is its message.
  uint32_t size;
  int64_t integer;
  int64_t deadline;
  std::array<char, (64 << 10) - 32> data;
};

// Chooses which of two posts' failures to report. Many callers treat a failed condition as no
// failure, so it must not hide any other. A caller may expect and ignore a refusal, and may send
// again what was unavailable, so neither of those may hide an unknown outcome. If both rank the
// same, the earlier is kept.
constexpr Status more_severe(Status earlier, Status later) {
  const auto rank = [](Status status) {
    switch (status) {
      case Status::kOk: return 0;
      case Status::kConditionFailed: return 1;
      case Status::kUnavailable: return 3;
      case Status::kOutcomeUnknown: return 4;
      default: return 2;
    }
  };
  return rank(later) > rank(earlier) ? later : earlier;
}

inline constexpr int64_t kPostPollUs = 1000;

// Each group has its own pair of cache lines.
struct Channel {
  // Written by the client.
  alignas(128) std::atomic<uint64_t> hits;
  std::atomic<uint64_t> misses;
  std::atomic<uint32_t> last_reader_slot;  // the highest that a thread has taken

  // Waking. Each side sets the other's word when it signals, so that one signal is enough.
  alignas(128) std::atomic<uint32_t> daemon_awake;  // if not, send a byte on the socket
  std::atomic<uint32_t> client_asleep;              // a futex
  std::atomic<uint32_t> closed;                     // the daemon has dropped this channel
  // Even if it sleeps, the daemon will look at the queue within kPostPollUs.
  std::atomic<uint32_t> daemon_looks_soon;
  // Set once the daemon has accepted the channel, for a client that never collects its welcome.
  std::atomic<Features> daemon_features;
  // Rises while the daemon works through this channel's delete by pattern, which may take longer
  // than the client's timeout. The client goes on waiting for as long as it rises.
  std::atomic<uint64_t> progress;

  // Written by the daemon, for the client to read after the daemon's death. A request above
  // `finished` and up to `started` may have been applied; a later one was not. A request is
  // finished before it is answered.
  alignas(128) std::atomic<uint64_t> started;
  std::atomic<uint64_t> finished;
  std::atomic<Status> post_failure;  // the gravest since the client last reset it

  alignas(128) Mailbox mailbox;
  alignas(128) RequestQueue requests;
  alignas(128) TouchQueue touches;
};
// Boost promises nothing about its layout. The handshake compares this size as well.
static_assert(sizeof(RequestQueue) - (kRequestCells + 1) * sizeof(Cell) <= 512);

// Raw calls: std::atomic::wait uses a private futex, which another process cannot wake.
inline void futex_wait(std::atomic<uint32_t>& word, uint32_t expected, const timespec& limit) {
  syscall(SYS_futex, &word, FUTEX_WAIT, expected, &limit);
}

inline void futex_wake(std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX);
}

inline void spin_pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace larder::shm
