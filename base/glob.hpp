#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace larder {

inline constexpr size_t kMaxPatternSize = 1024;

// Redis's patterns over binary strings: * ? [a-c] [^a] and backslash.
//
// It follows every way of matching at once, a bit for each, and never backtracks. So a byte of text
// costs a few instructions for each 64 bytes of pattern, however many stars there are.
class Glob {
 public:
  // At most kMaxPatternSize bytes.
  explicit Glob(std::string_view pattern);

  bool matches(std::string_view text) const;

 private:
  // A pattern's elements are its literals, sets and question marks. Bit N of the state is set if
  // the first N elements, with the stars among them, can match the text so far.
  size_t words_;
  size_t elements_ = 0;
  std::vector<uint64_t> stars_;     // the states that a star follows, which survive any byte
  std::vector<uint64_t> advances_;  // for each byte, the states that it may lead to
};

}  // namespace larder
