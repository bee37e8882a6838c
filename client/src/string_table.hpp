#pragma once

#include <larder/larder.h>

#include <memory>

namespace larder::client {

// Lays strings out in a caller's buffer: a row of larder_bytes, and then the bytes that they point
// to. Once the buffer is full it only counts.
class StringTable {
 public:
  StringTable(void* buffer, size_t capacity) : buffer_(buffer), capacity_(capacity) {}

  // For no more than this many.
  void start(size_t strings) {
    strings_ = 0;
    // With room to align any buffer, so that the size needed does not depend on its address.
    size_ = strings == 0 ? 0 : alignof(larder_bytes) - 1 + strings * sizeof(larder_bytes);
    void* aligned = buffer_;
    size_t room = capacity_;
    row_ = static_cast<larder_bytes*>(std::align(alignof(larder_bytes), 0, aligned, room));
  }
  // Where the next string goes. Null if it does not fit.
  char* place(size_t size) {
    size_ += size;
    const size_t index = strings_++;
    if (!fits()) return nullptr;
    char* const bytes = static_cast<char*>(buffer_) + (size_ - size);
    row_[index] = {bytes, size};
    return bytes;
  }

  bool fits() const { return size_ <= capacity_; }
  size_t size() const { return size_; }
  size_t strings() const { return strings_; }
  const larder_bytes* row() const { return row_; }

 private:
  void* buffer_;
  size_t capacity_;
  larder_bytes* row_ = nullptr;
  size_t strings_ = 0;
  size_t size_ = 0;
};

}  // namespace larder::client
