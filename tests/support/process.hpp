#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/wait.hpp"

namespace larder::test {

// A child process. It is killed by the destructor, and by the end of the thread that started it.
// Like the rest of this folder, it throws when the scene cannot be set.
class Process {
 public:
  // Runs a program, looked up on PATH and then among those of scripts/unpack-tools. Its output is
  // appended to `log_file`, if one is named.
  static Process spawn(const std::vector<std::string>& argv, const std::string& log_file = "");
  // Runs `body` in a forked child, which exits with its result (1 if it throws) and runs no
  // destructors. GoogleTest's macros report nothing from there.
  static Process fork(const std::function<int()>& body);

  Process(Process&& other) noexcept;
  Process& operator=(Process&& other) noexcept;
  ~Process() { kill(); }

  pid_t pid() const { return pid_; }
  bool running() { return !reap(false); }

  // Does nothing once the child has been waited for, since its pid may be another's by then.
  void signal(int number) const;
  // SIGSTOP, returning once it has taken effect; and SIGCONT.
  void pause() const;
  void resume() const;
  // SIGKILL, returning once the child is gone.
  void kill();
  // SIGTERM, then wait().
  std::optional<int> terminate(std::chrono::milliseconds timeout = kPatience);
  // The exit status, or 128 plus the fatal signal. Empty if the child outlives `timeout`.
  std::optional<int> wait(std::chrono::milliseconds timeout = kPatience);

 private:
  explicit Process(pid_t pid) : pid_(pid) {}
  bool reap(bool block);

  pid_t pid_;  // 0 once moved from
  std::optional<int> status_;
};

}  // namespace larder::test
