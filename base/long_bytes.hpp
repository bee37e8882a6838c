// Values so long that copying one would keep the daemon's one thread from its other clients. They
// are copied a slice at a time, and passed on by sharing the string that holds them.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "shm/segment.hpp"

namespace larder {

// More than this is long. It is also one slice, which takes about a millisecond to copy.
inline constexpr size_t kLongBytes = 2 << 20;

using SharedString = std::shared_ptr<const std::string>;

// Bytes, and the string that they lie in.
struct SharedBytes {
  SharedString owner;
  std::string_view bytes;
};

inline bool lies_in(std::string_view bytes, const std::string& whole) {
  return std::less_equal()(whole.data(), bytes.data()) &&
         std::less_equal()(bytes.data() + bytes.size(), whole.data() + whole.size());
}

// Reserves all the room at once, so that filling the string never moves it. A long string gets huge
// pages if there are any, since the kernel takes many milliseconds to free 64 MiB of small pages.
inline void reserve_whole(std::string& buffer, size_t size) {
  if (size <= buffer.capacity()) return;
  buffer.reserve(size);
  if (size <= 2 * shm::kHugePageSize) return;
  const size_t before = -reinterpret_cast<uintptr_t>(buffer.data()) % shm::kHugePageSize;
  madvise(buffer.data() + before, (size - before) / shm::kHugePageSize * shm::kHugePageSize,
          MADV_HUGEPAGE);
}

inline SharedBytes copy_to_share(std::string_view bytes) {
  auto copy = std::make_shared<std::string>();
  reserve_whole(*copy, bytes.size());
  return {copy, copy->append(bytes)};
}

}  // namespace larder
