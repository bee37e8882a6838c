#include "daemon/lua/script_log.hpp"

#include <new>

#include "base/text.hpp"

namespace larder::lua {

void ScriptLog::write(log::Level level, std::string_view line) noexcept {
  Second& second = seconds_[static_cast<size_t>(level)];
  const int64_t now_us = clock_.monotonic_us();
  if (now_us >= second.end_us) second = {.end_us = now_us + 1'000'000};
  if (second.lines > kMaxLinesPerSecond) return;
  try {
    if (++second.lines > kMaxLinesPerSecond) {
      log::write(level, fmt::format("Scripts have logged {} lines within a second, and the rest of "
                                    "that second's are dropped; call redis.log() less often",
                                    kMaxLinesPerSecond));
    } else {
      log::write(level, "A script says " + quote(line.substr(0, kMaxLineSize)));
    }
  } catch (const std::bad_alloc&) {
    // The line is lost, and the script goes on.
  }
}

}  // namespace larder::lua
