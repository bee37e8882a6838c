// Where redis.log() writes: the daemon's log, but only so much that scripts cannot flood it.
#pragma once

#include "base/log.hpp"
#include "daemon/store/clock.hpp"

namespace larder::lua {

class ScriptLog {
 public:
  static constexpr size_t kMaxLineSize = 1024;
  static constexpr int kMaxLinesPerSecond = 100;

  explicit ScriptLog(const store::Clock& clock) : clock_(clock) {}

  void write(log::Level level, std::string_view line) noexcept;

 private:
  // Each level has its own allowance, so that lines below the log's level, which are never written,
  // do not use up the allowance of the other levels.
  struct Second {
    int64_t end_us = 0;
    int lines = 0;
  };

  const store::Clock& clock_;
  Second seconds_[static_cast<size_t>(log::Level::kError) + 1];
};

}  // namespace larder::lua
