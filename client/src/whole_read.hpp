// Reading a value whose size is not known beforehand.
#pragma once

#include <algorithm>

#include "client/src/arguments.hpp"

namespace larder::client {

// Repeats attempt(), which reads into `read`, with buffers from grow(size) until the value fits.
template <class Attempt, class Grow>
Status read_whole(larder_read& read, Attempt attempt, Grow grow) {
  for (size_t least = 0;; least = std::min(2 * read.cap, shm::kMaxValueSize)) {
    const Status status = attempt();
    if (status != Status::kBufferTooSmall) [[likely]] {
      return status;
    }
    // Doubling bounds the tries, even if a writer keeps lengthening the value.
    const size_t size = std::max(read.len, least);
    void* larger = grow(size);
    if (larger == nullptr) {
      return fail(Status::kOutOfMemory, {"this process has no memory for the value"});
    }
    read.buf = larger;
    read.cap = size;
  }
}

}  // namespace larder::client
