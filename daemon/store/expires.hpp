// The keys of one database that have a TTL.
//
// For each bucket of the dict it keeps, in the segment, how many such keys there are and a time no
// later than their earliest deadline. That takes about a byte a key. Summaries in private memory
// give the same two figures for groups of 64, 4096 and 262144 buckets. They lead the cron straight
// to the buckets that are due, and let sampling choose a key uniformly. All of it can be rebuilt
// from the dict, and no reader looks at it.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "daemon/store/heap.hpp"

namespace larder::store {

class Expires {
 public:
  static constexpr int64_t kNever = (int64_t{1} << 47) - 1;

  // The keys with a TTL in one bucket.
  struct Tally {
    int64_t earliest : 48 = kNever;
    uint64_t count : 16 = 0;

    void add(int64_t deadline);
  };

  static constexpr uint32_t kBucketsPerPage = shm::kPageSize / sizeof(Tally);

  explicit Expires(Heap& heap) : heap_(&heap) {}

  // Buckets that are added start empty, and buckets that are removed must be empty.
  void resize(uint32_t buckets);
  const std::vector<Ref>& pages() const { return pages_; }

  // A key's deadline changes. `from` or `to` is kNoDeadline if it gains or loses its TTL.
  void change(uint32_t bucket, int64_t from, int64_t to);
  // Replaces a bucket's figures after keys have moved, or a visit has found the true earliest.
  void assign(uint32_t bucket, Tally tally);
  // Adds to the sum behind mean_deadline(). Recovery needs this because assign()
  // leaves that sum alone.
  void count_deadlines(__int128_t sum) { deadline_sum_ += sum; }

  uint64_t size() const { return size_; }
  int64_t mean_deadline() const;
  Tally tally(uint32_t bucket) const { return entry(bucket); }
  void prefetch(uint32_t bucket) const { __builtin_prefetch(&entry(bucket)); }

  // The first bucket at or after `from` that may hold a deadline before `now`.
  std::optional<uint32_t> next_due(uint32_t from, int64_t now);
  // Estimates how many deadlines are before `now`. It calls `count_due` for at most 256 buckets,
  // and is exact if no 32nd of the table has more than 8 buckets that may be due.
  uint64_t estimate_due(int64_t now, const std::function<uint32_t(uint32_t bucket)>& count_due);
  // The bucket of the key with this rank, which is below size().
  uint32_t bucket_of_rank(uint64_t rank) const;

  // For the audit: whether each summary agrees with the buckets or summaries under it.
  bool summaries_hold() const;

 private:
  struct Summary {
    int64_t earliest = kNever;
    uint64_t count = 0;
  };

  static constexpr int kFanOutBits = 6;
  static constexpr int kLevels = 3;

  Tally& entry(uint32_t bucket) const {
    return heap_->at<Tally>(pages_[bucket / kBucketsPerPage])[bucket % kBucketsPerPage];
  }
  // Level 0 is the buckets themselves.
  uint32_t width(int level) const;
  Summary node(int level, uint32_t index) const;
  Summary sum_children(int level, uint32_t index) const;
  std::optional<uint32_t> search(int level, uint32_t begin, uint32_t end, uint32_t from,
                                 int64_t now);

  Heap* heap_;
  std::vector<Ref> pages_;
  std::array<std::vector<Summary>, kLevels> summaries_;
  uint32_t buckets_ = 0;
  uint64_t size_ = 0;
  __int128_t deadline_sum_ = 0;
};

}  // namespace larder::store
