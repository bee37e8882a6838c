// The daemon's log, under Redis's level names. Pass whatever a client supplied through quote().
#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

namespace larder::log {

enum class Level { kDebug, kVerbose, kNotice, kWarning, kError };

// Logs to standard error: with journal priorities if that is systemd's journal, else with the time.
void start();
void set_level(Level lowest);
void write(Level level, std::string_view line);

template <class... Args>
void verbose(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kVerbose, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void notice(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kNotice, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kError, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace larder::log
