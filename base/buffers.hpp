// For strings and vectors that are kept between uses, so that the usual use allocates nothing.
#pragma once

#include <cstddef>

namespace larder {

template <class Buffer>
size_t bytes_held(const Buffer& buffer) {
  return buffer.capacity() * sizeof(typename Buffer::value_type);
}

// Frees the spare capacity that one unusually large use has left in a buffer.
template <class Buffer>
void release_spare(Buffer& buffer, size_t kept_bytes = 16 << 10) {
  if (bytes_held(buffer) > kept_bytes && buffer.size() < buffer.capacity() / 4) {
    buffer.shrink_to_fit();
  }
}

}  // namespace larder
