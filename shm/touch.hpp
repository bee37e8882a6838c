#pragma once

#include <cstdint>

namespace larder::shm {

// "This key was read", or "has expired". It names no offset, so a false one can harm nobody.
struct Touch {
  enum Kind : uint64_t { kRefresh, kIncrement, kExpired };

  uint64_t hash : 48;
  uint64_t counter : 8;  // for kIncrement: the counter whose odds the reader has already rolled
  uint64_t database : 4;
  uint64_t kind : 4;
};
static_assert(sizeof(Touch) == 8);

}  // namespace larder::shm
