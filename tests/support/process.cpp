#include "tests/support/process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <utility>

namespace larder::test {
namespace {

constexpr int kCannotRun = 127;  // as in a shell

int run_guarded(const std::function<int()>& body) noexcept {
  try {
    return body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "process %d: %s\n", getpid(), error.what());
    return 1;
  }
}

}  // namespace

Process Process::spawn(const std::vector<std::string>& argv, const std::string& log_file) {
  std::vector<char*> words;
  words.reserve(argv.size() + 1);
  for (const std::string& word : argv) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  const std::string unpacked = TOOLS_FOLDER "/" + argv[0];

  return fork([&] {
    if (!log_file.empty()) {
      const int log = open(log_file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
      if (log < 0 || dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0) {
        std::perror(log_file.c_str());
        return kCannotRun;
      }
    }
    execvp(words[0], words.data());
    if (errno == ENOENT) execv(unpacked.c_str(), words.data());
    std::perror(words[0]);
    return kCannotRun;
  });
}

Process Process::fork(const std::function<int()>& body) {
  std::fflush(nullptr);  // or both processes would write what is buffered
  const pid_t parent = getpid();
  const pid_t child = ::fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child > 0) return Process(child);

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(kCannotRun);  // it died before the line above
  const int status = run_guarded(body);
  std::fflush(nullptr);
  _exit(status);
}

Process::Process(Process&& other) noexcept
    : pid_(std::exchange(other.pid_, 0)), status_(other.status_) {}

Process& Process::operator=(Process&& other) noexcept {
  if (this != &other) {
    kill();
    pid_ = std::exchange(other.pid_, 0);
    status_ = other.status_;
  }
  return *this;
}

void Process::signal(int number) const {
  if (pid_ != 0 && !status_) ::kill(pid_, number);
}

void Process::pause() const {
  if (pid_ == 0 || status_) return;
  signal(SIGSTOP);
  siginfo_t info{};
  while (waitid(P_PID, pid_, &info, WSTOPPED | WEXITED | WNOWAIT) < 0 && errno == EINTR) {
  }
}

void Process::resume() const { signal(SIGCONT); }

void Process::kill() {
  signal(SIGKILL);
  reap(true);
}

std::optional<int> Process::terminate(std::chrono::milliseconds timeout) {
  // First: a later SIGCONT could cancel the stop that LeakSanitizer makes at exit.
  resume();
  signal(SIGTERM);
  return wait(timeout);
}

std::optional<int> Process::wait(std::chrono::milliseconds timeout) {
  return wait_until([this] { return reap(false); }, timeout) ? status_ : std::nullopt;
}

bool Process::reap(bool block) {
  if (pid_ == 0 || status_) return true;
  int raw = 0;
  pid_t reaped = 0;
  do {
    reaped = waitpid(pid_, &raw, block ? 0 : WNOHANG);
  } while (reaped < 0 && errno == EINTR);
  if (reaped != pid_) return false;
  status_ = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
  return true;
}

}  // namespace larder::test
