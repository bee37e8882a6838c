#pragma once

#include <cstdint>

namespace larder::shm {

// Random numbers for sampling and LFU: a Weyl sequence mixed by one multiplication, which is cheap
// enough to use in a read.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    state_ += 0xa076'1d64'78bd'642f;
    const __uint128_t product = __uint128_t{state_} * (state_ ^ 0xe703'7ed1'a0b4'28db);
    return static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product);
  }

  uint64_t below(uint64_t bound) { return (__uint128_t{next()} * bound) >> 64; }

 private:
  uint64_t state_;
};

}  // namespace larder::shm
