// Every store that a reader or a successor can see goes through here.
#pragma once

#include <atomic>
#include <type_traits>

#include "shm/segment.hpp"

namespace larder::store {

#ifdef LARDER_CRASH_POINTS
// Supplied by the test that links this build, which may stop the writer here for good.
void crash_point();
#else
inline void crash_point() {}
#endif

// Release: pairs with the reader's acquire load of the same field, in shm/lookup.hpp. All that the
// writer stored before, such as the item behind a reference, is visible with it.
template <class T>
void publish(std::atomic<T>& field, std::type_identity_t<T> value) {
  crash_point();
  field.store(value, std::memory_order_release);
  crash_point();
}

// The same for a reference in a collection's head or node. It pairs with shm::load_ref().
inline void publish_ref(const shm::Ref& field, shm::Ref value) {
  publish(*reinterpret_cast<std::atomic<shm::Ref>*>(const_cast<shm::Ref*>(&field)), value);
}

// The daemon is the only writer, so its own loads need no ordering.
template <class T>
T peek(const std::atomic<T>& field) {
  return field.load(std::memory_order_relaxed);
}

// After this, whatever has left the bucket's chain may be reused.
inline void bump_version(shm::Bucket& home) {
  publish(home.version, peek(home.version) + 1);
  // Release: pairs with the fence in BucketVisit::saw_whole_items(); no reuse precedes the bump.
  std::atomic_thread_fence(std::memory_order_release);
}

// After this, whatever has become unreachable from the header may be reused.
inline void bump_generation(shm::Header& segment) {
  publish(segment.generation, peek(segment.generation) + 2);
  // Release: pairs with the fence in BucketVisit::saw_whole_items(); no reuse precedes the bump.
  std::atomic_thread_fence(std::memory_order_release);
}

}  // namespace larder::store
