#pragma once

#include <deque>

namespace larder::eviction {

// A FIFO queue that can shed dead elements from its middle, one at a time and keeping its order.
template <class T>
class SweptQueue {
 public:
  size_t size() const { return swept_.size() + unswept_.size(); }
  bool empty() const { return size() == 0; }
  // From the front.
  const T& operator[](size_t index) const {
    return index < swept_.size() ? swept_[index] : unswept_[index - swept_.size()];
  }

  void push(T element) { unswept_.push_back(element); }
  T pop() { return take_front(swept_.empty() ? unswept_ : swept_); }

  // Looks at the next element, going round from the front to the back, and drops it unless kept.
  template <class Keep>
  void sweep_one(Keep keep) {
    if (unswept_.empty()) unswept_.swap(swept_);
    if (unswept_.empty()) return;
    if (T element = take_front(unswept_); keep(element)) swept_.push_back(element);
  }

 private:
  static T take_front(std::deque<T>& part) {
    const T element = part.front();
    part.pop_front();
    return element;
  }

  // The queue is the first and then the second.
  std::deque<T> swept_;
  std::deque<T> unswept_;
};

}  // namespace larder::eviction
