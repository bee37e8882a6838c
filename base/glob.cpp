#include "base/glob.hpp"

#include <algorithm>
#include <array>
#include <bitset>

namespace larder {
namespace {

constexpr size_t kBytes = 256;
using ByteSet = std::bitset<kBytes>;

// Consumes a set's members and its closing bracket from `pattern`.
ByteSet take_set(std::string_view& pattern) {
  const bool negated = pattern.starts_with('^');
  if (negated) pattern.remove_prefix(1);
  ByteSet members;
  while (!pattern.empty() && pattern[0] != ']') {
    const bool escaped = pattern[0] == '\\' && pattern.size() >= 2;
    const bool range = !escaped && pattern.size() >= 3 && pattern[1] == '-';
    const unsigned char first = pattern[escaped ? 1 : 0];
    const unsigned char last = range ? pattern[2] : first;
    for (size_t byte = std::min(first, last); byte <= std::max(first, last); ++byte) {
      members.set(byte);
    }
    pattern.remove_prefix(range ? 3 : escaped ? 2 : 1);
  }
  if (!pattern.empty()) pattern.remove_prefix(1);
  return negated ? ~members : members;
}

}  // namespace

Glob::Glob(std::string_view pattern)
    : words_(pattern.size() / 64 + 1), stars_(words_), advances_(kBytes * words_) {
  const auto allow = [&](size_t byte) {
    advances_[byte * words_ + elements_ / 64] |= uint64_t{1} << elements_ % 64;
  };
  while (!pattern.empty()) {
    const bool escaped = pattern[0] == '\\' && pattern.size() >= 2;
    const unsigned char first = pattern[escaped ? 1 : 0];
    pattern.remove_prefix(escaped ? 2 : 1);
    if (!escaped && first == '*') {
      stars_[elements_ / 64] |= uint64_t{1} << elements_ % 64;
      continue;
    }
    ++elements_;
    if (escaped || (first != '?' && first != '[')) {
      allow(first);
      continue;
    }
    const ByteSet members = first == '?' ? ~ByteSet() : take_set(pattern);
    for (size_t byte = 0; byte < kBytes; ++byte) {
      if (members[byte]) allow(byte);
    }
  }
}

bool Glob::matches(std::string_view text) const {
  const size_t last = elements_ / 64;
  const uint64_t whole = uint64_t{1} << elements_ % 64;
  std::array<uint64_t, kMaxPatternSize / 64 + 1> state{1};
  for (const char byte : text) {
    if ((state[last] & stars_[last] & whole) != 0) return true;
    const uint64_t* advances = &advances_[static_cast<unsigned char>(byte) * words_];
    uint64_t carry = 0;
    uint64_t alive = 0;
    for (size_t word = 0; word <= last; ++word) {
      const uint64_t before = state[word];
      alive |= state[word] = ((before << 1 | carry) & advances[word]) | (before & stars_[word]);
      carry = before >> 63;
    }
    if (alive == 0) return false;
  }
  return (state[last] & whole) != 0;
}

}  // namespace larder
