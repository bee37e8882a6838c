#include "daemon/lua/pattern.hpp"

#include <algorithm>
#include <cctype>

namespace larder::lua {
namespace {

// Whether "%" and `name` match the byte. A name that is no class stands for itself.
bool class_matches(unsigned char name, unsigned char byte) {
  int member = 0;
  switch (std::tolower(name)) {
    case 'a': member = std::isalpha(byte); break;
    case 'c': member = std::iscntrl(byte); break;
    case 'd': member = std::isdigit(byte); break;
    case 'l': member = std::islower(byte); break;
    case 'p': member = std::ispunct(byte); break;
    case 's': member = std::isspace(byte); break;
    case 'u': member = std::isupper(byte); break;
    case 'w': member = std::isalnum(byte); break;
    case 'x': member = std::isxdigit(byte); break;
    case 'z': member = byte == 0; break;
    default: return name == byte;
  }
  return (member != 0) == (name >= 'a');
}

// `set` includes its brackets.
bool set_matches(std::string_view set, unsigned char byte) {
  const bool negated = set[1] == '^';
  const size_t end = set.size() - 1;
  const auto at = [&](size_t i) { return static_cast<unsigned char>(set[i]); };
  for (size_t i = negated ? 2 : 1; i < end; ++i) {
    bool member = false;
    if (set[i] == '%') {
      member = class_matches(at(++i), byte);
    } else if (i + 2 < end && set[i + 1] == '-') {
      member = at(i) <= byte && byte <= at(i + 2);
      i += 2;
    } else {
      member = at(i) == byte;
    }
    if (member) return !negated;
  }
  return negated;
}

}  // namespace

size_t Pattern::match_at(size_t start) {
  capture_count_ = 0;
  const size_t end = match(start, 0, 0);
  if (end != kNoMatch) matched_ = subject_.substr(start, end - start);
  return end;
}

void Pattern::push_capture(int index) {
  if (index >= std::max(capture_count_, 1)) raise(vm_, "invalid capture index");
  std::string_view text = matched_;
  if (capture_count_ > 0) {
    const Capture& capture = captures_[index];
    if (capture.kind == Capture::kOpen) raise(vm_, "unfinished capture");
    if (capture.kind == Capture::kPosition) {
      return lua_pushinteger(vm_, static_cast<lua_Integer>(capture.start + 1));
    }
    text = subject_.substr(capture.start, capture.size);
  }
  meter_.charge_bytes(vm_, text.size());
  push_text(vm_, text);
}

int Pattern::push_captures() {
  const int count = std::max(capture_count_, 1);
  luaL_checkstack(vm_, count, "too many captures");
  for (int i = 0; i < count; ++i) push_capture(i);
  return count;
}

size_t Pattern::match(size_t at, size_t next, int depth) {
  if (depth > kMaxDepth) {
    raise(vm_, "pattern too complex: it has more than %d repetitions; split it", kMaxDepth);
  }
  while (at != kNoMatch) {
    meter_.charge(vm_, 1);
    const char first = pattern_at(next);
    const char second = pattern_at(next + 1);
    if (first == '\0') return at;
    if (first == '(') return open_capture(at, next + 1, depth + 1);
    if (first == ')') return close_capture(at, next + 1, depth + 1);
    if (first == '$' && second == '\0') return at == subject_.size() ? at : kNoMatch;

    if (first == '%' && second == 'b') {
      at = skip_balanced(at, next + 2);
      next += 4;
    } else if (first == '%' && second == 'f') {
      if (pattern_at(next + 2) != '[') raise(vm_, "missing '[' after '%%f' in pattern");
      const Item set = item_at(next + 2);
      if (!is_frontier(at, set)) return kNoMatch;
      next += 2 + set.size();
    } else if (first == '%' && second >= '0' && second <= '9') {
      at = skip_captured(at, second);
      next += 2;
    } else {
      const Item item = item_at(next);
      next += item.size();
      const char after = pattern_at(next);
      if (after == '*' || after == '+' || after == '-' || after == '?') {
        return match_repeated(at, item, after, next + 1, depth + 1);
      }
      at = item_matches(item, at) ? at + 1 : kNoMatch;
    }
  }
  return kNoMatch;
}

size_t Pattern::match_repeated(size_t at, Item item, char repetition, size_t next, int depth) {
  if (repetition == '-') {
    for (;; ++at) {
      const size_t end = match(at, next, depth);
      if (end != kNoMatch || !item_matches(item, at)) return end;
    }
  }
  const size_t fewest = repetition == '+' ? 1 : 0;
  const size_t most = repetition == '?' ? 1 : subject_.size();
  size_t count = 0;
  while (count < most && item_matches(item, at + count)) ++count;
  for (size_t untried = count + 1; untried > fewest; --untried) {
    const size_t end = match(at + untried - 1, next, depth);
    if (end != kNoMatch) return end;
  }
  return kNoMatch;
}

size_t Pattern::open_capture(size_t at, size_t next, int depth) {
  if (capture_count_ == LUA_MAXCAPTURES) raise(vm_, "too many captures");
  const bool is_position = pattern_at(next) == ')';
  captures_[capture_count_++] = {is_position ? Capture::kPosition : Capture::kOpen, at, 0};
  const size_t end = match(at, is_position ? next + 1 : next, depth);
  if (end == kNoMatch) --capture_count_;
  return end;
}

size_t Pattern::close_capture(size_t at, size_t next, int depth) {
  int index = capture_count_ - 1;
  while (index >= 0 && captures_[index].kind != Capture::kOpen) --index;
  if (index < 0) raise(vm_, "invalid pattern capture");
  Capture& capture = captures_[index];
  capture = {Capture::kClosed, capture.start, at - capture.start};
  const size_t end = match(at, next, depth);
  if (end == kNoMatch) capture.kind = Capture::kOpen;
  return end;
}

size_t Pattern::skip_balanced(size_t at, size_t next) {
  if (next + 2 > pattern_.size()) raise(vm_, "unbalanced pattern");
  const char opening = pattern_[next];
  const char closing = pattern_[next + 1];
  if (at == subject_.size() || subject_[at] != opening) return kNoMatch;
  size_t unclosed = 1;
  while (++at < subject_.size()) {
    meter_.charge(vm_, 1);
    if (subject_[at] == closing) {
      if (--unclosed == 0) return at + 1;
    } else if (subject_[at] == opening) {
      ++unclosed;
    }
  }
  return kNoMatch;
}

size_t Pattern::skip_captured(size_t at, char digit) {
  const int index = digit - '1';
  if (index < 0 || index >= capture_count_ || captures_[index].kind == Capture::kOpen) {
    raise(vm_, "invalid capture index");
  }
  const Capture& capture = captures_[index];
  if (capture.kind == Capture::kPosition) return kNoMatch;
  meter_.charge_bytes(vm_, capture.size);
  const bool repeats =
      subject_.substr(at).starts_with(subject_.substr(capture.start, capture.size));
  return repeats ? at + capture.size : kNoMatch;
}

// The subject counts as having a NUL before it and after it.
bool Pattern::is_frontier(size_t at, Item set) {
  const char before = at == 0 ? '\0' : subject_[at - 1];
  const char after = at == subject_.size() ? '\0' : subject_[at];
  return !set_matches(set, static_cast<unsigned char>(before)) &&
         set_matches(set, static_cast<unsigned char>(after));
}

Pattern::Item Pattern::item_at(size_t next) {
  size_t end = next + 1;
  if (pattern_[next] == '%') {
    if (end++ == pattern_.size()) raise(vm_, "malformed pattern (ends with '%%')");
  } else if (pattern_[next] == '[') {
    if (pattern_at(end) == '^') ++end;
    // The first member may be "]".
    do {
      if (end >= pattern_.size()) raise(vm_, "malformed pattern (missing ']')");
      end += pattern_[end] == '%' ? 2 : 1;
    } while (pattern_at(end) != ']');
    meter_.charge(vm_, ++end - next);
  }
  return pattern_.substr(next, end - next);
}

bool Pattern::item_matches(Item item, size_t at) {
  if (at >= subject_.size()) return false;
  meter_.charge(vm_, item.size());
  const auto byte = static_cast<unsigned char>(subject_[at]);
  switch (item[0]) {
    case '.': return true;
    case '%': return class_matches(static_cast<unsigned char>(item[1]), byte);
    case '[': return set_matches(item, byte);
    default: return item[0] == subject_[at];
  }
}

}  // namespace larder::lua
