// Finding and deleting the APCu functions' keys: those under larder.prefix, but for PHP's sessions.
#pragma once

#include <deque>
#include <functional>
#include <string>

#include "zend.hpp"

namespace larder_php {

// It holds memory that is not PHP's, so a fatal error can leak one step's names.
class KeyWalk {
 public:
  // A key's name, without the prefix, or null at the end. A key that is there throughout
  // comes at least once.
  String next();
  // Whether the walk ended early, after a warning.
  bool has_failed() const { return state_ == State::kFailed; }

 private:
  enum class State { kNew, kUnderWay, kDone, kFailed };

  bool take_step();

  State state_ = State::kNew;
  uint64_t cursor_ = 0;
  std::deque<std::string> names_;
};

// Deletes each key that next_name() gives, until it gives null. False after a failure.
bool delete_each(const std::function<String()>& next_name);
// The daemon does this walk itself. False after a failure.
bool delete_all();

}  // namespace larder_php
