#pragma once

#include <cstdint>

namespace larder::server {

// How fast a count rose over the last whole second.
class Rate {
 public:
  void sample(uint64_t count, int64_t now_us) {
    constexpr int64_t kSecond = 1'000'000;
    if (now_us - since_us_ < kSecond) return;
    per_second_ = count < count_ ? 0 : (count - count_) * kSecond / (now_us - since_us_);
    count_ = count;
    since_us_ = now_us;
  }
  uint64_t per_second() const { return per_second_; }

 private:
  uint64_t count_ = 0;
  int64_t since_us_ = 0;
  uint64_t per_second_ = 0;
};

}  // namespace larder::server
