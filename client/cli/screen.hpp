// The terminal, taken over for as long as this lives. It is given back before a signal ends
// or suspends the program.
#pragma once

#include <termios.h>

#include <chrono>
#include <csignal>
#include <string>
#include <vector>

#include "shm/fd.hpp"

namespace larder::cli {

class Screen {
 public:
  enum class Event { kTime, kRedraw, kQuit };
  struct Size {
    size_t columns;
    size_t rows;
  };

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  // If false, errno says why, and the terminal is untouched.
  explicit operator bool() const { return static_cast<bool>(signals_); }

  static Size size();
  static void draw(const std::vector<std::string>& lines);
  Event wait_until(std::chrono::steady_clock::time_point time);

 private:
  void enter();
  void leave();

  sigset_t watched_{};
  shm::Fd signals_;
  termios original_{};
};

}  // namespace larder::cli
