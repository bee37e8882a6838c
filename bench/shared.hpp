#pragma once

#include <sys/mman.h>

#include <memory>
#include <new>
#include <type_traits>

namespace larder::bench {

struct Unmap {
  template <class T>
  void operator()(T* object) const {
    munmap(object, sizeof *object);
  }
};

template <class T>
using Shared = std::unique_ptr<T, Unmap>;

// An object that this process shares with the children that it forks afterwards.
template <class T>
Shared<T> share_with_children() {
  static_assert(std::is_trivially_destructible_v<T>);
  void* page = mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::bad_alloc();
  return Shared<T>(new (page) T());
}

}  // namespace larder::bench
