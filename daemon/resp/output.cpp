#include "daemon/resp/output.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "base/buffers.hpp"

namespace larder::resp {

void Output::bulk(std::string_view bytes) {
  if (!has_room(bytes.size())) return;
  number('$', bytes.size());
  if (bytes.size() <= kLongBytes) [[likely]] {
    tail_ += bytes;
  } else if (SharedString owner = owner_of ? owner_of(bytes) : nullptr) {
    add_block({std::move(owner), bytes});
  } else {
    add_block(copy_to_share(bytes));
  }
  tail_ += "\r\n";
}

// Keeping the string as a block saves a copy but costs a system call of its own, which pays off
// only in a long reply.
void Output::take_bulk(std::string&& bytes) {
  constexpr size_t kWorthABlock = 16 << 10;
  if (bytes.size() < kWorthABlock || reply_size() + bytes.size() <= kLongBytes) return bulk(bytes);
  if (!has_room(bytes.size())) return;
  number('$', bytes.size());
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  add_block({owner, *owner});
  tail_ += "\r\n";
}

void Output::verbatim(std::string_view text, std::string_view format) {
  if (!resp3) return bulk(text);
  if (!has_room(text.size())) return;
  number('=', format.size() + 1 + text.size());
  tail_.append(format).append(":").append(text).append("\r\n");
}

void Output::splice(Output& other) {
  overflowed_ |= other.overflowed_;
  if (has_room(other.unsent())) {
    for (const SharedBytes& block : other.blocks_) add_block(block);
    tail_ += other.tail_;
  }
  other.truncate(other.sent_);
}

void Output::end_reply() {
  if (!overflowed_) return;
  cancel_reply();
  error(reply::kTooLarge);
}

void Output::rewind(size_t to) {
  const size_t start = reply_start_;
  const bool has_lost_part = overflowed_ && to != start;
  truncate(to);
  reply_start_ = start;
  overflowed_ = has_lost_part;
}

bool Output::has_room(size_t size) {
  constexpr size_t kBlockSize = 1 << 20;
  if (tail_.size() > kBlockSize) close_tail();
  overflowed_ |= reply_size() + size > reply::kMaxSize;
  return !overflowed_;
}

void Output::close_tail() {
  if (tail_.empty()) return;
  const auto block = std::make_shared<const std::string>(std::exchange(tail_, {}));
  const size_t already_sent = std::max(sent_, tail_start_) - tail_start_;
  blocks_.push_back({block, std::string_view(*block).substr(already_sent)});
  block_memory_ += block->size();
  tail_start_ += block->size();
}

void Output::add_block(SharedBytes block) {
  close_tail();
  block_memory_ += block.owner->size();
  tail_start_ += block.bytes.size();
  blocks_.push_back(std::move(block));
}

std::string_view Output::next_unsent(size_t limit) const {
  const std::string_view next =
      blocks_.empty() ? std::string_view(tail_).substr(sent_ - tail_start_) : blocks_.front().bytes;
  return next.substr(0, limit - sent_);
}

void Output::mark_sent(size_t size) {
  sent_ += size;
  tail_peak_ = std::max(tail_peak_, tail_.size());
  if (!blocks_.empty()) {
    blocks_.front().bytes.remove_prefix(size);
    if (!blocks_.front().bytes.empty()) return;
    block_memory_ -= blocks_.front().owner->size();
    blocks_.pop_front();
  } else if (sent_ - tail_start_ >= unsent()) {
    // Discard the sent bytes only once they are at least half of the tail. That keeps the copying
    // for a slow reader linear.
    tail_.erase(0, sent_ - tail_start_);
    tail_start_ = sent_;
  }
}

void Output::truncate(size_t from) {
  tail_.resize(std::max(from, tail_start_) - tail_start_);
  while (tail_start_ > from) {
    SharedBytes& last = blocks_.back();
    const size_t cut = std::min(last.bytes.size(), tail_start_ - from);
    last.bytes.remove_suffix(cut);
    tail_start_ -= cut;
    if (!last.bytes.empty()) break;
    block_memory_ -= last.owner->size();
    blocks_.pop_back();
  }
  // Discard a tail that now holds only sent bytes, or close_tail() would make an empty block of it.
  if (blocks_.empty()) mark_sent(0);
  reply_start_ = from;
  overflowed_ = false;
}

Output::Usage Output::usage() const {
  return {tail_.capacity(), std::max(tail_peak_, tail_.size()), std::min(unsent(), tail_.size()),
          blocks_.size(), block_memory_};
}

size_t Output::memory() const { return block_memory_ + bytes_held(tail_); }

void Output::release_spare_memory() {
  release_spare(tail_);
  tail_peak_ = 0;
}

void Output::line(char marker, std::string_view text) {
  if (!has_room(text.size())) return;
  tail_ += marker;
  // The text may quote a client's bytes, which must not end the line.
  for (const char byte : text) tail_ += byte == '\r' || byte == '\n' ? ' ' : byte;
  tail_ += "\r\n";
}

void Output::append_number(char marker, int64_t value) {
  if (overflowed_) return;
  std::array<char, 24> text{marker};
  char* end = std::to_chars(&text[1], &text[21], value).ptr;
  *end++ = '\r';
  *end++ = '\n';
  tail_.append(text.data(), end - text.data());
}

}  // namespace larder::resp
