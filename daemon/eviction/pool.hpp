#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

namespace larder::eviction {

struct Candidate {
  uint64_t score = 0;  // the highest goes first
  uint64_t hash = 0;
  int database = 0;
};

// The best candidates that sampling has found, across databases and across evictions.
class Pool {
 public:
  static constexpr size_t kCapacity = 16;

  size_t size() const { return size_; }
  void clear() { size_ = 0; }

  bool admits(uint64_t score) const { return size_ < kCapacity || score > entries_[0].score; }

  // A key that is already here takes its new score.
  void offer(const Candidate& candidate) {
    if (!admits(candidate.score)) return;
    auto* end =
        std::remove_if(entries_.begin(), entries_.begin() + size_, [&](const Candidate& in) {
          return in.hash == candidate.hash && in.database == candidate.database;
        });
    if (end == entries_.end()) end = std::shift_left(entries_.begin(), end, 1);
    // Below its equals, so that the earlier entrant goes first.
    auto* place =
        std::ranges::lower_bound(entries_.begin(), end, candidate.score, {}, &Candidate::score);
    std::move_backward(place, end, end + 1);
    *place = candidate;
    size_ = end + 1 - entries_.begin();
  }

  std::optional<Candidate> take_best() {
    if (size_ == 0) return std::nullopt;
    return entries_[--size_];
  }

 private:
  std::array<Candidate, kCapacity> entries_;  // by rising score
  size_t size_ = 0;
};

}  // namespace larder::eviction
