#pragma once

#include <optional>
#include <string>

#include "base/glob.hpp"

namespace larder::commands {

// The keys that match one pattern and, if there is a second, do not match that.
class KeyFilter {
 public:
  // Each has at most kMaxPatternSize bytes.
  KeyFilter(std::string_view pattern, std::optional<std::string_view> except)
      : pattern_(pattern), glob_(pattern), except_(except) {}

  bool covers(std::string_view key) const { return glob_.matches(key) && !spares(key); }

  // The two halves of covers(), for a walk or a SCAN that applies the first pattern itself.
  const std::string& pattern() const { return pattern_; }
  const Glob& glob() const { return glob_; }
  bool spares(std::string_view key) const { return except_ && except_->matches(key); }

 private:
  std::string pattern_;
  Glob glob_;
  std::optional<Glob> except_;
};

}  // namespace larder::commands
