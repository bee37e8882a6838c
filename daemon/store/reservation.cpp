#include "daemon/store/reservation.hpp"

#include <algorithm>

#include "base/long_bytes.hpp"
#include "daemon/store/keyspace.hpp"

namespace larder::store {
namespace {

constexpr size_t kPiecesPerPage = shm::kPageSize / shm::kMaxChunkSize;
constexpr size_t kBytesPerDraftPage = kPiecesPerPage * shm::kPieceCapacity;
constexpr uint64_t kPagesLeftFree = 8;
constexpr size_t kMostMissedTurns = 8;

ClassId piece_class() { return class_for(shm::kMaxChunkSize); }

}  // namespace

bool Reservation::join_queue() {
  std::vector<Reservation*>& queue = keyspace_.long_writes_;
  if (!std::exchange(queued_, true)) queue.push_back(this);
  Reservation& first = *queue.front();
  first.times_awaited_ = &first == this ? 0 : first.times_awaited_ + 1;
  // If the first write stops getting turns, as when its client is being slowed, it goes to the back
  // of the queue so that it does not hold up the others.
  if (first.times_awaited_ > kMostMissedTurns * queue.size()) {
    // Its count starts afresh. Otherwise writes that resume together could keep sending each other
    // to the back for ever.
    first.times_awaited_ = 0;
    std::rotate(queue.begin(), queue.begin() + 1, queue.end());
  }
  return &first == this;
}

bool Reservation::advance() {
  if (queued_ && !join_queue()) return false;
  if (!unmet_) return true;
  const Ceilings ceilings = keyspace_.ceilings();
  give_back();
  Keyspace::Slice slice(keyspace_, this);
  Keyspace::Search outcome = Keyspace::Search::kFreedSome;
  while (outcome == Keyspace::Search::kFreedSome) {
    outcome = keyspace_.search_for_room(*unmet_, ceilings, slice);
  }
  hold(ceilings);
  // The commit measures its batch afresh, so only it can tell whether there really is no room.
  if (outcome != Keyspace::Search::kOutOfTime || is_out_of_restarts()) unmet_.reset();
  return !unmet_;
}

void Reservation::hold(const Ceilings& ceilings) {
  const auto gathered = [](const Need& need, int64_t ceiling, uint64_t used) {
    return std::max<int64_t>(std::min(ceiling - as_signed(used), need.growth), 0);
  };
  bytes_ = gathered(unmet_->whole, ceilings.whole, keyspace_.used_memory());
  partition_ = unmet_->payer;
  for (const PartitionNeed& only : unmet_->partitions) {
    bytes_in_partition_ = gathered(only.need, ceilings.partitions[partition_],
                                   keyspace_.used_in_partition(partition_));
    keyspace_.reserved_in_[partition_] += bytes_in_partition_;
    // The rest of the whole's free room belongs to other partitions.
    bytes_ = std::min(bytes_, bytes_in_partition_);
  }
  keyspace_.reserved_bytes_ += bytes_;
  Heap& heap = keyspace_.heap_;
  // A few pages stay free, or every small write would have to find its own. They come out of this
  // turn's gain, so that the reservation still grows.
  const uint64_t gained = heap.free_pages() - std::min(heap.free_pages(), pages_held_before_);
  const uint64_t left_free = std::min(kPagesLeftFree, gained / 2);
  while (free_pages_.size() < unmet_->whole.pages && heap.free_pages() > left_free) {
    free_pages_.push_back(heap.hold_page());
  }
  keyspace_.reservations_.push_back(this);
}

void Reservation::give_back() {
  keyspace_.reserved_bytes_ -= std::exchange(bytes_, 0);
  keyspace_.reserved_in_[partition_] -= std::exchange(bytes_in_partition_, 0);
  pages_held_before_ = free_pages_.size();
  release_pages_until(UINT64_MAX);
  std::erase(keyspace_.reservations_, this);
}

bool Reservation::release_pages_until(uint64_t free_pages) {
  const size_t held = free_pages_.size();
  Heap& heap = keyspace_.heap_;
  for (; !free_pages_.empty() && heap.free_pages() < free_pages; free_pages_.pop_back()) {
    heap.release_page(free_pages_.back());
  }
  return free_pages_.size() != held;
}

void Reservation::drop_draft() {
  for (const uint32_t page : std::exchange(draft_pages_, {})) keyspace_.heap_.release_page(page);
  draft_ = {};
}

void Reservation::restart() {
  give_back();
  drop_draft();
  unmet_.reset();
  ++restarts_;
}

void Reservation::reset() {
  restart();
  restarts_ = 0;
  if (spared_.capacity() > kMostKeptNames) spared_ = std::vector<Name>();
  if (std::exchange(queued_, false)) std::erase(keyspace_.long_writes_, this);
}

// Whole pages, so that compaction, which moves only what a dict can reach, never meets a draft.
bool Reservation::extend_draft(const ItemParts& parts) {
  const auto left = [&] { return parts.key.size() + parts.value.size() - draft_.size; };
  // The value alone must be long: a shorter one may be built afresh, and differ, on the next turn.
  if (parts.value.size() <= kLongBytes || left() <= kLongBytes) return true;
  Heap& heap = keyspace_.heap_;
  for (size_t pages = 0; pages < kLongBytes / shm::kPageSize && left() > kBytesPerDraftPage;
       ++pages) {
    draft_pages_.push_back(heap.hold_page());
    --unmet_->whole.pages;
    for (uint32_t index = 0; index < kPiecesPerPage; ++index) {
      add_piece(heap, draft_, Heap::chunk_at(draft_pages_.back(), piece_class(), index), parts);
    }
  }
  return false;
}

PartialChain Reservation::take_draft() {
  for (const uint32_t page : std::exchange(draft_pages_, {})) {
    keyspace_.heap_.use_full_page(page, piece_class());
  }
  return std::exchange(draft_, {});
}

}  // namespace larder::store
