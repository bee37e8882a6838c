#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <utility>

namespace larder {

// Drawn on standard error if that is a terminal, and erased at the end.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label) : label_(std::move(label)) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (shown_ >= 0) std::fputs("\r\x1b[K", stderr);
  }

  // From 0 to 1.
  void show(double share) {
    const int percent = static_cast<int>(100 * std::clamp(share, 0.0, 1.0));
    if (!on_terminal_ || std::exchange(shown_, percent) == percent) return;
    const std::string bar(percent / 2, '#');
    std::fputs(fmt::format("\r{} [{:<50}] {}%", label_, bar, percent).c_str(), stderr);
  }

 private:
  std::string label_;
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  int shown_ = -1;
};

}  // namespace larder
