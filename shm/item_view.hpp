#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>

#include "shm/segment.hpp"

namespace larder::shm {

// Most keys are short enough for two overlapping comparisons of a fixed size, which are inlined.
inline bool same_bytes(const char* bytes, std::string_view wanted) {
  const size_t size = wanted.size();
  const auto same_ends = [&](size_t width) {
    return std::memcmp(bytes, wanted.data(), width) == 0 &&
           std::memcmp(bytes + size - width, wanted.data() + size - width, width) == 0;
  };
  if (size >= 8 && size <= 16) return same_ends(8);
  if (size > 16 && size <= 32) return same_ends(16);
  if (size >= 4 && size < 8) return same_ends(4);
  if (size >= 2 && size < 4) return same_ends(2);
  return std::string_view(bytes, size) == wanted;
}

// Reads an item that may be garbage: whatever it holds, no access strays past the high-water mark
// and every loop ends. The sizes are read once, at construction.
class ItemView {
 public:
  // `ref` is below `high_water`.
  ItemView(const Header& segment, Ref ref, Ref high_water)
      : segment_(&segment),
        item_(at<Item>(segment, ref)),
        high_water_(high_water),
        state_(item_->state.load(std::memory_order_relaxed)),
        key_size_(key_size_of(state_)),
        value_size_(value_size_of(state_)) {
    if (key_size_ > kMaxInlineSize) [[unlikely]] {
      read_coded_sizes();
    }
  }

  // If the item is garbage, this may be a number that is no Type.
  Type type() const {
    const uint32_t code = key_size_of(state_);
    if (code <= kMaxInlineSize) [[likely]] {
      return Type::kString;
    }
    return static_cast<Type>(chained() ? value_size_of(state_) : code - kMaxInlineSize);
  }
  bool chained() const { return key_size_of(state_) >= kChainedTyped; }
  size_t key_size() const { return key_size_; }
  size_t value_size() const { return value_size_; }
  uint64_t access() const { return access_of(state_); }
  int64_t deadline() const { return item_->deadline.load(std::memory_order_relaxed); }

  // The key and then the value of an item that is not chained.
  const char* inline_bytes() const { return reinterpret_cast<const char*>(item_ + 1); }

  // Calls visit(bytes) for each stretch of [offset, offset + size) of the key and value. False if
  // the chain leaves the segment.
  template <class Visit>
  bool for_each_stretch(size_t offset, size_t size, Visit visit) const {
    if (!chained()) {
      visit(std::string_view(inline_bytes() + offset, size));
      return true;
    }
    for (const auto* piece = reinterpret_cast<const Piece*>(item_);;) {
      const size_t skipped = std::min(offset, kPieceCapacity);
      const size_t taken = std::min(size, kPieceCapacity - skipped);
      visit(std::string_view(reinterpret_cast<const char*>(piece + 1) + skipped, taken));
      offset -= skipped;
      size -= taken;
      if (size == 0) return true;
      // Acquire: pairs with publish() of a moved piece, whose bytes come next.
      const Ref next = piece->next.load(std::memory_order_acquire);
      if (next >= high_water_) return false;
      piece = at<Piece>(*segment_, next);
    }
  }

  bool copy(size_t offset, size_t size, char* out) const {
    return for_each_stretch(offset, size, [&](std::string_view bytes) {
      out = std::copy(bytes.begin(), bytes.end(), out);
    });
  }

  // Whether the bytes at `offset` are `wanted`. Sets `broken` if the chain leaves the segment.
  bool matches(size_t offset, std::string_view wanted, bool& broken) const {
    if (!chained()) [[likely]] {
      return same_bytes(inline_bytes() + offset, wanted);
    }
    bool same = true;
    broken |= !for_each_stretch(offset, wanted.size(), [&](std::string_view bytes) {
      same = same && wanted.starts_with(bytes);
      wanted.remove_prefix(bytes.size());
    });
    return same;
  }

  // For the daemon, which never races with a writer. The result points into the segment, or into
  // `scratch` if the item is chained.
  std::string_view key(std::string& scratch) const { return bytes(0, key_size_, scratch); }
  std::string_view value(std::string& scratch) const {
    return bytes(key_size_, value_size_, scratch);
  }
  std::string_view bytes(size_t offset, size_t size, std::string& scratch) const {
    if (!chained()) return {inline_bytes() + offset, size};
    scratch.resize(size);
    copy(offset, size, scratch.data());
    return scratch;
  }
  bool has_key(std::string_view wanted) const {
    bool broken = false;
    return wanted.size() == key_size_ && matches(0, wanted, broken);
  }
  bool has_value(std::string_view wanted) const {
    bool broken = false;
    return wanted.size() == value_size_ && matches(key_size_, wanted, broken);
  }

 private:
  void read_coded_sizes() {
    if (chained()) {
      const auto* piece = reinterpret_cast<const Piece*>(item_);
      key_size_ = std::min<size_t>(piece->key_size.load(std::memory_order_relaxed), kMaxKeySize);
      value_size_ =
          std::min<size_t>(piece->value_size.load(std::memory_order_relaxed), kMaxValueSize);
    } else if (key_size_ < code_of(Type::kNode)) {
      key_size_ = value_size_;
      uint16_t size = 0;
      std::memcpy(&size, inline_bytes() + key_size_, sizeof size);
      value_size_ = size % kMaxChunkSize;
    } else {
      key_size_ = key_size_ == code_of(Type::kNode) ? 0 : sizeof(uint64_t);
    }
  }

  const Header* segment_;
  const Item* item_;
  Ref high_water_;
  uint64_t state_;
  size_t key_size_;
  size_t value_size_;
};

}  // namespace larder::shm
