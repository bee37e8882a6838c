// Matches Lua 5.1's patterns. Lua's own matcher cannot be interrupted and recurses without a limit.
// This one charges every step to the script.
#pragma once

#include "daemon/lua/meter.hpp"

namespace larder::lua {

class Pattern {
 public:
  static constexpr size_t kNoMatch = std::string_view::npos;
  // Each repetition and each end of a capture in a pattern takes one level.
  static constexpr int kMaxDepth = 1000;

  // Both strings must stay on Lua's stack. A leading "^" is the caller's to handle.
  Pattern(lua_State* vm, std::string_view pattern, std::string_view subject)
      : vm_(vm), meter_(Meter::of(vm)), pattern_(before_nul(pattern)), subject_(subject) {}

  // Where a match that starts exactly at `start` ends. A malformed pattern raises an error.
  size_t match_at(size_t start);

  // These describe the last match. If the pattern has no captures, the whole match counts
  // as the first capture.
  int capture_count() const { return capture_count_; }
  void push_capture(int index);
  int push_captures();

 private:
  struct Capture {
    enum Kind { kOpen, kClosed, kPosition };
    Kind kind;
    size_t start;
    size_t size;
  };
  // A part of the pattern that matches one byte: a literal, ".", a class or a set.
  using Item = std::string_view;

  // `at` is a position in the subject, and `next` one in the pattern.
  size_t match(size_t at, size_t next, int depth);
  size_t match_repeated(size_t at, Item item, char repetition, size_t next, int depth);
  size_t open_capture(size_t at, size_t next, int depth);
  size_t close_capture(size_t at, size_t next, int depth);
  size_t skip_balanced(size_t at, size_t next);
  size_t skip_captured(size_t at, char digit);
  bool is_frontier(size_t at, Item set);
  Item item_at(size_t next);
  bool item_matches(Item item, size_t at);

  // Gives a NUL past the end. That is unambiguous, since the pattern was cut at its first NUL.
  char pattern_at(size_t next) const { return next < pattern_.size() ? pattern_[next] : '\0'; }

  lua_State* vm_;
  Meter& meter_;
  std::string_view pattern_;
  std::string_view subject_;
  std::string_view matched_;
  int capture_count_ = 0;
  Capture captures_[LUA_MAXCAPTURES];
};

}  // namespace larder::lua
