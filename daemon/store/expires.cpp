#include "daemon/store/expires.hpp"

#include <algorithm>

namespace larder::store {

using shm::kNoDeadline;

void Expires::Tally::add(int64_t deadline) {
  if (deadline == kNoDeadline) return;
  earliest = std::min<int64_t>(earliest, std::max<int64_t>(deadline, 0));
  ++count;
}

void Expires::resize(uint32_t buckets) {
  const size_t pages = (buckets + kBucketsPerPage - 1) / kBucketsPerPage;
  while (pages_.size() < pages) pages_.push_back(heap_->allocate_page());
  for (; pages_.size() > pages; pages_.pop_back()) heap_->free_page(pages_.back());
  for (uint32_t bucket = buckets_; bucket < buckets; ++bucket) entry(bucket) = {};
  buckets_ = buckets;
  for (int level = 1; level <= kLevels; ++level) summaries_[level - 1].resize(width(level));
}

void Expires::change(uint32_t bucket, int64_t from, int64_t to) {
  if (from == to) return;
  Tally tally = entry(bucket);
  if (from != kNoDeadline) {
    deadline_sum_ -= from;
    // `earliest` may now be too early, but finding the true value would mean reading the bucket's
    // other items. The cron corrects it when it visits the bucket.
    if (--tally.count == 0) tally.earliest = kNever;
  }
  if (to != kNoDeadline) deadline_sum_ += to;
  tally.add(to);
  assign(bucket, tally);
}

void Expires::assign(uint32_t bucket, Tally tally) {
  const Tally old = std::exchange(entry(bucket), tally);
  if (tally.count == old.count && tally.earliest >= old.earliest) return;
  const uint64_t gained = uint64_t{tally.count} - uint64_t{old.count};  // modulo 2^64
  size_ += gained;
  for (std::vector<Summary>& level : summaries_) {
    Summary& summary = level[bucket >>= kFanOutBits];
    summary.count += gained;
    summary.earliest = std::min<int64_t>(summary.earliest, tally.earliest);
  }
}

int64_t Expires::mean_deadline() const {
  return size_ == 0 ? 0 : static_cast<int64_t>(deadline_sum_ / size_);
}

uint32_t Expires::width(int level) const {
  return buckets_ == 0 ? 0 : ((buckets_ - 1) >> (kFanOutBits * level)) + 1;
}

Expires::Summary Expires::node(int level, uint32_t index) const {
  if (level > 0) return summaries_[level - 1][index];
  const Tally tally = entry(index);
  return {tally.earliest, tally.count};
}

Expires::Summary Expires::sum_children(int level, uint32_t index) const {
  Summary sum;
  const uint32_t end = std::min((index + 1) << kFanOutBits, width(level - 1));
  for (uint32_t child = index << kFanOutBits; child < end; ++child) {
    const Summary part = node(level - 1, child);
    sum = {std::min(sum.earliest, part.earliest), sum.count + part.count};
  }
  return sum;
}

std::optional<uint32_t> Expires::next_due(uint32_t from, int64_t now) {
  return search(kLevels, 0, width(kLevels), from, now);
}

// NOLINTNEXTLINE(misc-no-recursion): kLevels deep.
std::optional<uint32_t> Expires::search(int level, uint32_t begin, uint32_t end, uint32_t from,
                                        int64_t now) {
  end = std::min(end, width(level));
  for (uint32_t index = std::max(begin, from >> (kFanOutBits * level)); index < end; ++index) {
    if (node(level, index).earliest >= now) continue;
    if (level == 0) return index;
    const uint32_t first_child = index << kFanOutBits;
    if (auto due = search(level - 1, first_child, first_child + (1 << kFanOutBits), from, now)) {
      return due;
    }
    // Nothing under this summary was due from `from` on, so its `earliest` may be too early:
    // assign() only ever lowers it. Recompute it from its children.
    summaries_[level - 1][index] = sum_children(level, index);
  }
  return std::nullopt;
}

uint64_t Expires::estimate_due(int64_t now, const std::function<uint32_t(uint32_t)>& count_due) {
  // The cron sweeps the table in order, so one stretch may be clean while another is full of
  // expired keys. Each stretch is therefore sampled by itself.
  constexpr uint64_t kStretches = 32;
  constexpr int kVisitsPerStretch = 8;
  uint64_t total = 0;
  uint32_t due = next_due(0, now).value_or(buckets_);
  for (uint64_t stretch = 0; stretch < kStretches; ++stretch) {
    const auto begin = static_cast<uint32_t>(buckets_ * stretch / kStretches);
    const auto end = static_cast<uint32_t>(buckets_ * (stretch + 1) / kStretches);
    if (due < begin) due = next_due(begin, now).value_or(buckets_);
    uint64_t found = 0;
    for (int visits = 0; due < end && visits < kVisitsPerStretch; ++visits) {
      found += count_due(due);
      due = next_due(due + 1, now).value_or(buckets_);
    }
    total += due < end ? found * (end - begin) / (due - begin) : found;
  }
  return std::min(total, size_);
}

uint32_t Expires::bucket_of_rank(uint64_t rank) const {
  uint32_t index = 0;
  for (int level = kLevels; level >= 0; --level) {
    index <<= kFanOutBits;
    for (uint64_t count = 0; rank >= (count = node(level, index).count); ++index) rank -= count;
  }
  return index;
}

bool Expires::summaries_hold() const {
  for (int level = 1; level <= kLevels; ++level) {
    uint64_t total = 0;
    for (uint32_t index = 0; index < width(level); ++index) {
      const Summary claimed = node(level, index);
      const Summary actual = sum_children(level, index);
      if (claimed.count != actual.count || claimed.earliest > actual.earliest) return false;
      total += claimed.count;
    }
    if (total != size_) return false;
  }
  return true;
}

}  // namespace larder::store
