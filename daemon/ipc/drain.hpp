#pragma once

#include <cstdint>
#include <vector>

namespace larder::ipc {

// Copies all that a client has queued to the end of `out`. False if the queue is garbled.
//
// Boost checks no index and loads both afresh in every call, so checking them first would be a
// race. Instead, each element's address and the count of elements are checked as Boost offers them.
// For the same reason the daemon never calls pop() on a client's queue, or destroys one.
template <class Queue, class T>
bool drain(Queue& queue, size_t capacity, std::vector<T>& out) {
  struct Garbled {};
  const auto begin = reinterpret_cast<uintptr_t>(&queue);
  const size_t limit = out.size() + capacity;
  try {
    queue.consume_all([&](const T& element) {
      const uintptr_t offset = reinterpret_cast<uintptr_t>(&element) - begin;
      if (offset > sizeof queue - sizeof element || out.size() == limit) throw Garbled();
      out.push_back(element);
    });
  } catch (const Garbled&) {
    return false;
  }
  return true;
}

}  // namespace larder::ipc
