#pragma once

#include <sys/mman.h>

#include <boost/interprocess/mapped_region.hpp>
#include <cerrno>
#include <cstdint>

#include "shm/fd.hpp"
#include "shm/segment.hpp"

namespace larder::shm {

// A shared mapping of a descriptor. It may reach past the end of the file, and outlives the
// descriptor. If mapping fails it is empty, and errno says why.
class Mapping {
 public:
  enum Mode { kReadOnly, kReadWrite };

  Mapping() = default;
  Mapping(const Fd& file, size_t size, Mode mode) {
    namespace bip = boost::interprocess;
    void* const place = size > kHugePageSize ? reserve_aligned(size) : nullptr;
    try {
      region_ = bip::mapped_region(Handle{file.get()},
                                   mode == kReadOnly ? bip::read_only : bip::read_write, 0, size,
                                   place, place != nullptr ? MAP_FIXED : 0);
    } catch (const bip::interprocess_exception& failure) {
      if (place != nullptr) munmap(place, size);
      errno = failure.get_native_error();
    }
  }

  explicit operator bool() const { return region_.get_address() != nullptr; }

  template <class T>
  T* as() const {
    return static_cast<T*>(region_.get_address());
  }

  // Lets go of the file, and leaves zeros for any thread that is still reading.
  void overlay_with_zeros() {
    mmap(region_.get_address(), region_.get_size(), PROT_READ,
         MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  }

  void exclude_from_core_dumps() {
    madvise(region_.get_address(), region_.get_size(), MADV_DONTDUMP);
  }

 private:
  struct Handle {
    int fd;
    boost::interprocess::mapping_handle_t get_mapping_handle() const { return {fd, false}; }
  };

  // Reserves an address range that is aligned for huge pages. Null if there is no room.
  static void* reserve_aligned(size_t size) {
    const size_t padded = size + kHugePageSize;
    void* const start =
        mmap(nullptr, padded, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return nullptr;
    const size_t before = -reinterpret_cast<uintptr_t>(start) % kHugePageSize;
    char* const aligned = static_cast<char*>(start) + before;
    munmap(start, before);
    munmap(aligned + size, kHugePageSize - before);
    return aligned;
  }

  boost::interprocess::mapped_region region_;
};

}  // namespace larder::shm
