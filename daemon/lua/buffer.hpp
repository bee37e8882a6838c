// Builds a string in Lua's heap, where it counts toward the script's limits and an error cannot
// leak it. Unlike luaL_Buffer it takes exactly one slot of the stack, so the caller can go on
// using the stack meanwhile.
#pragma once

#include <algorithm>
#include <cstring>

#include "daemon/lua/meter.hpp"

namespace larder::lua {

class Buffer {
 public:
  // Pushes the buffer's slot, which the caller must not move or pop.
  explicit Buffer(lua_State* vm) : vm_(vm), meter_(Meter::of(vm)), slot_(lua_gettop(vm) + 1) {
    lua_pushnil(vm);
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  // Makes the text longer by `size` bytes, which the caller fills in.
  char* extend(size_t size) {
    if (size > capacity_ - size_) grow(size_ + size);
    size_ += size;
    return bytes_ + size_ - size;
  }
  void add(char byte) { *extend(1) = byte; }
  void add(std::string_view text) {
    meter_.charge_bytes(vm_, text.size());
    if (!text.empty()) std::memcpy(extend(text.size()), text.data(), text.size());
  }
  void clear() { size_ = 0; }

  std::string_view text() const { return {bytes_, size_}; }
  void push() {
    meter_.make_room(vm_, size_);
    push_text(vm_, text());
  }
  // Replaces the buffer in its stack slot with the finished string. A buffer that stayed on the
  // stack could be kept alive, and count as memory in use, after its function has returned.
  void finish() {
    push();
    lua_replace(vm_, slot_);
  }

 private:
  void grow(size_t needed) {
    capacity_ = std::max(needed, capacity_ + capacity_ / 2);
    meter_.make_room(vm_, capacity_);
    void* larger = lua_newuserdata(vm_, capacity_);
    bytes_ = static_cast<char*>(std::memcpy(larger, bytes_, size_));
    lua_replace(vm_, slot_);
  }

  lua_State* vm_;
  Meter& meter_;
  int slot_;
  char first_[512];
  char* bytes_ = first_;
  size_t size_ = 0;
  size_t capacity_ = sizeof first_;
};

}  // namespace larder::lua
