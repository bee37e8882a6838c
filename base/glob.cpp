#include "base/glob.hpp"

#include <algorithm>

namespace larder {
namespace {

// Consumes a set's members and its closing bracket from `pattern`.
bool match_set(std::string_view& pattern, unsigned char byte) {
  const bool negated = pattern.starts_with('^');
  if (negated) pattern.remove_prefix(1);
  bool member = false;
  while (!pattern.empty() && pattern[0] != ']') {
    const bool escaped = pattern[0] == '\\' && pattern.size() >= 2;
    const bool range = !escaped && pattern.size() >= 3 && pattern[1] == '-';
    const unsigned char first = pattern[escaped ? 1 : 0];
    const unsigned char last = range ? pattern[2] : first;
    member |= byte >= std::min(first, last) && byte <= std::max(first, last);
    pattern.remove_prefix(range ? 3 : escaped ? 2 : 1);
  }
  if (!pattern.empty()) pattern.remove_prefix(1);
  return member != negated;
}

// Consumes one element other than a star from `pattern`.
bool match_element(std::string_view& pattern, char byte) {
  char wanted = pattern[0];
  pattern.remove_prefix(1);
  if (wanted == '?') return true;
  if (wanted == '[') return match_set(pattern, byte);
  if (wanted == '\\' && !pattern.empty()) {
    wanted = pattern[0];
    pattern.remove_prefix(1);
  }
  return wanted == byte;
}

}  // namespace

bool glob_match(std::string_view pattern, std::string_view text) {
  // Only the latest star ever needs another try: it can absorb whatever an earlier one could.
  std::string_view after_star;
  std::string_view retry_text;
  while (!text.empty()) {
    if (pattern.starts_with('*')) {
      pattern.remove_prefix(1);
      if (pattern.empty()) return true;
      after_star = pattern;
      retry_text = text;
    } else if (!pattern.empty() && match_element(pattern, text[0])) {
      text.remove_prefix(1);
    } else if (!after_star.empty()) {
      retry_text.remove_prefix(1);
      pattern = after_star;
      text = retry_text;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*') == std::string_view::npos;
}

}  // namespace larder
