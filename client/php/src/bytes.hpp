// Keys and values on their way to and from the C API. Short ones stay on the stack.
#pragma once

#include <array>

#include "zend.hpp"

namespace larder_php {

// A prefix and a name, joined. Without a prefix it only points to the name.
class Key {
 public:
  Key(std::string_view prefix, std::string_view name) : bytes_(name) {
    if (prefix.empty()) return;
    const size_t size = prefix.size() + name.size();
    if (size > small_.size()) large_.reset(zend_string_alloc(size, false));
    char* joined = large_ ? large_->val : small_.data();
    name.copy(joined + prefix.copy(joined, prefix.size()), name.size());
    bytes_ = {joined, size};
  }
  Key(const Key&) = delete;
  Key& operator=(const Key&) = delete;

  const char* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
  std::array<char, 256> small_;
  String large_;
};

// One read of a value of any size.
class Read {
 public:
  Read(larder_client* client, std::string_view key, unsigned flags = 0)
      : read_{key.data(), key.size(), small_.data(), small_.size() - 1, 0, 0, LARDER_OK} {
    read_.status = larder_get_whole(client, &read_, flags, grow, this);
    if (read_.status == LARDER_OK) static_cast<char*>(read_.buf)[read_.len] = '\0';
  }
  Read(const Read&) = delete;
  Read& operator=(const Read&) = delete;

  larder_status status() const { return read_.status; }

  // The rest need the status to be OK.
  int64_t deadline_ms() const { return read_.deadline_ms; }
  // A NUL follows them.
  std::string_view bytes() const { return view_of(read_.buf, read_.len); }
  // A long value is not copied again.
  String take() {
    return large_ && large_->len == read_.len ? std::move(large_) : string_of(bytes());
  }

 private:
  static void* grow(void* context, size_t size) {
    String& large = static_cast<Read*>(context)->large_;
    large.reset();
    large.reset(zend_string_alloc(size, false));
    return large->val;
  }

  std::array<char, 4096> small_;
  String large_;
  larder_read read_;
};

inline larder_status write(larder_client* client, std::string_view key, std::string_view value,
                           int64_t ttl_ms, unsigned flags, std::string_view expected = {}) {
  const larder_write wanted{key.data(), key.size(), value.data(), value.size(), ttl_ms};
  return larder_set_with(client, &wanted, flags, expected.data(), expected.size());
}

}  // namespace larder_php
