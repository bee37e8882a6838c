// The keys that an APCUIterator's $search names.
#pragma once

#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "key_walk.hpp"

namespace larder_php {

// All keys, unless one of the two is set.
struct Search {
  String regex;
  std::optional<std::vector<std::string>> names;
};

// Empty, after PHP's warning, if the regular expression is not valid.
std::optional<bool> matches(zend_string* regex, zend_string* name);

// The key of a name that it gives need not exist any more.
class KeySearch {
 public:
  // Both give null at the end. next() may repeat a name, whereas next_new() remembers the names
  // that it has given.
  String next(const Search& search);
  String next_new(const Search& search);
  bool has_failed() const { return walk_.has_failed(); }

 private:
  String next_candidate(const Search& search);

  KeyWalk walk_;
  size_t position_ = 0;
  std::unordered_set<std::string> given_;
};

}  // namespace larder_php
