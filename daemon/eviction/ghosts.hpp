#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>

namespace larder::eviction {

// Remembers about the last `capacity` hashes that it was given, in two bytes each. It is many
// short queues of fingerprints, so one look tells whether a hash is there. One absent hash in
// 4096 passes for present.
class Ghosts {
 public:
  size_t capacity() const { return count_ * Queue().size(); }

  // Forgets everything if the capacity is off by more than a quarter, and so has to change.
  void fit(size_t wanted) {
    wanted = std::max(wanted, Queue().size());
    if (capacity() * 4 >= wanted * 3 && capacity() * 4 <= wanted * 5) return;
    count_ = (wanted + Queue().size() / 2) / Queue().size();
    // Unlike a vector, calloc leaves the zeroing of many megabytes to their first use.
    queues_.reset(static_cast<Queue*>(std::calloc(count_, sizeof(Queue))));
    if (!queues_) throw std::bad_alloc();
  }

  // After fit().
  void add(uint64_t hash) {
    Queue& queue = queue_of(hash);
    std::shift_right(queue.begin(), queue.end(), 1);
    queue.front() = fingerprint(hash);
  }

  // Whether it was there.
  bool take(uint64_t hash) {
    if (count_ == 0) return false;
    Queue& queue = queue_of(hash);
    auto* found = std::ranges::find(queue, fingerprint(hash));
    if (found == queue.end()) return false;
    *found = 0;
    return true;
  }

 private:
  using Queue = std::array<uint16_t, 16>;  // the newest first; 0 is none

  static uint16_t fingerprint(uint64_t hash) { return std::max<uint16_t>(hash >> 32, 1); }
  Queue& queue_of(uint64_t hash) { return queues_[(hash & UINT32_MAX) * count_ >> 32]; }

  struct Free {
    void operator()(Queue* queues) const { std::free(queues); }
  };

  std::unique_ptr<Queue[], Free> queues_;
  size_t count_ = 0;
};

}  // namespace larder::eviction
