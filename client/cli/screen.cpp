#include "client/cli/screen.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace larder::cli {
namespace {

// The alternate screen, the cursor and line wrap.
constexpr std::string_view kTakeOver = "\033[?1049h\033[?25l\033[?7l";
constexpr std::string_view kGiveBack = "\033[?7h\033[?25h\033[?1049l";

void send_to_terminal(std::string_view bytes) {
  std::fwrite(bytes.data(), 1, bytes.size(), stdout);
  std::fflush(stdout);
}

}  // namespace

Screen::Screen() {
  sigemptyset(&watched_);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH})
    sigaddset(&watched_, number);
  signals_ = shm::Fd(signalfd(-1, &watched_, SFD_CLOEXEC));
  if (signals_) enter();
}

Screen::~Screen() {
  if (signals_) leave();
}

void Screen::enter() {
  // A job in the background stops here, while it can still be killed.
  tcdrain(STDOUT_FILENO);
  pthread_sigmask(SIG_BLOCK, &watched_, nullptr);
  tcgetattr(STDOUT_FILENO, &original_);
  termios keys = original_;
  keys.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  keys.c_cc[VMIN] = 1;
  keys.c_cc[VTIME] = 0;
  tcsetattr(STDOUT_FILENO, TCSANOW, &keys);
  send_to_terminal(kTakeOver);
}

void Screen::leave() {
  send_to_terminal(kGiveBack);
  tcsetattr(STDOUT_FILENO, TCSANOW, &original_);
  pthread_sigmask(SIG_UNBLOCK, &watched_, nullptr);
}

Screen::Size Screen::size() {
  winsize window{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
  if (window.ws_col == 0 || window.ws_row == 0) return {80, 24};  // a serial line has no size
  return {window.ws_col, window.ws_row};
}

void Screen::draw(const std::vector<std::string>& lines) {
  std::string frame;
  for (size_t row = 0; row < size().rows; ++row) {
    frame += fmt::format("\033[{};1H\033[2K{}", row + 1, row < lines.size() ? lines[row] : "");
  }
  send_to_terminal(frame);
}

Screen::Event Screen::wait_until(std::chrono::steady_clock::time_point time) {
  using std::chrono::milliseconds;
  const int keyboard = isatty(STDIN_FILENO) != 0 ? STDIN_FILENO : -1;
  std::array sources = {pollfd{signals_.get(), POLLIN, 0}, pollfd{keyboard, POLLIN, 0}};
  const auto left = std::chrono::ceil<milliseconds>(time - std::chrono::steady_clock::now());
  if (poll(sources.data(), sources.size(), static_cast<int>(std::max<int64_t>(left.count(), 0))) ==
      0)
    return Event::kTime;
  if (sources[0].revents != 0) {
    signalfd_siginfo signal{};
    if (read(signals_.get(), &signal, sizeof signal) > 0 && signal.ssi_signo != SIGWINCH) {
      leave();
      std::raise(static_cast<int>(signal.ssi_signo));  // returns after a suspension
      enter();
    }
  } else if (sources[1].revents != 0) {
    std::array<char, 256> typed{};
    if (read(keyboard, typed.data(), typed.size()) <= 0) return Event::kQuit;
    if (std::ranges::any_of(typed, [](char key) { return key == 'q' || key == 'Q'; }))
      return Event::kQuit;
  }
  return Event::kRedraw;
}

}  // namespace larder::cli
