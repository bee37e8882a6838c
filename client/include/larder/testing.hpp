// A throwaway larderd for your tests, with a client of it:
//
//   const auto daemon = larder::TestDaemon::start();
//   daemon->client().set("greeting", "hello");
#ifndef LARDER_TESTING_HPP
#define LARDER_TESTING_HPP

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <larder/larder.hpp>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace larder {

// The daemon reads no file of settings, and keeps all its files in a private folder in /dev/shm.
// Both go with this object, or with this process, however that ends.
class TestDaemon {
 public:
  // Returns once the daemon answers. The flags are larderd's, and may replace these two defaults:
  // --maxmemory 16mb --persistence none. An empty program is $LARDERD, else larderd on PATH.
  static Answer<TestDaemon> start(const std::vector<std::string>& flags = {},
                                  std::string program = "") {
    if (const char* named = std::getenv("LARDERD"); program.empty() && named != nullptr) {
      program = named;
    }
    if (program.empty()) program = "larderd";
    TestDaemon daemon;
    Status status = daemon.launch(program, flags);
    if (status) status = daemon.connect(program);
    if (!status) return status;
    return {status, std::move(daemon)};
  }

  // Not running, like one that failed to start: its client's calls fail.
  TestDaemon() = default;
  TestDaemon(TestDaemon&& other) noexcept : state_(std::exchange(other.state_, {})) {}
  TestDaemon& operator=(TestDaemon&& other) noexcept {
    TestDaemon taken(std::move(other));
    std::swap(state_, taken.state_);
    return *this;
  }
  ~TestDaemon() {
    // The copy in a forked child leaves the daemon to the parent.
    if (state_.control >= 0 && state_.owner == getpid()) {
      shutdown(state_.control, SHUT_WR);
      read_to_end(state_.control);
    }
    for (const int fd : {state_.control, state_.running}) {
      if (fd >= 0) close(fd);
    }
  }

  // Of database 0, with a timeout of 10 s.
  const Client& client() const { return state_.client; }
  // Never empty, even if there is no daemon, since an empty socket means the host's real one.
  std::string socket() const { return path("larder.sock"); }
  // For a test that stops or kills the daemon. Negative if it did not start, and then not a process
  // or a group that kill() could reach.
  pid_t pid() const { return state_.pid; }
  // What the daemon has logged.
  std::string log() const {
    const int file = open(path("larderd.log").c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return "";
    std::string text = read_to_end(file);
    close(file);
    return text;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kPatience{30};

  // A killed test runs no destructor, so a shell cleans up once its input, the control socket, has
  // ended. It has a session of its own and is not the test's child, because Ctrl-C kills a whole
  // group and CTest a whole tree. Only the daemon keeps the shell's output open.
  // client/python/larder/testing.py has the same script.
  static constexpr const char* kSupervisor = R"(
folder=$1
shift
unset NOTIFY_SOCKET
exec 3<&0
{
  "$@" 3<&- 4>&1 >"$folder/larderd.log" 2>&1 &
  trap '' HUP INT PIPE TERM
  exec >/dev/null
  echo $! >&3
  read -r _ <&3
  kill -KILL $!
  wait
  command -p rm -rf "$folder"
} &
)";

  std::string path(const char* name) const {
    return (state_.folder.empty() ? "/dev/null" : state_.folder) + '/' + name;
  }

  Status launch(const std::string& program, const std::vector<std::string>& flags) {
    std::string folder = "/dev/shm/larder-test-XXXXXX";
    if (mkdtemp(folder.data()) == nullptr) {
      return failure("cannot make a folder in /dev/shm", errno, "mount a writable tmpfs there");
    }
    state_.folder = folder;
    state_.owner = getpid();
    std::vector<std::string> words = {"sh", "-c", kSupervisor, "sh", folder, program};
    words.insert(words.end(), {"--maxmemory", "16mb", "--persistence", "none"});
    words.insert(words.end(), flags.begin(), flags.end());
    // The last of two flags wins, so the caller's cannot move these.
    words.insert(words.end(),
                 {"--socket", socket(), "--segment", path("segment"), "--dir", path("state")});

    std::array<int, 2> control = {-1, -1};
    std::array<int, 2> running = {-1, -1};
    const bool opened = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control.data()) == 0 &&
                        pipe2(running.data(), O_CLOEXEC) == 0;
    const int error = opened ? run_shell(words, control[1], running[1]) : errno;
    state_.control = control[0];
    state_.running = running[0];
    for (const int fd : {control[1], running[1]}) {
      if (fd >= 0) close(fd);
    }
    std::array<char, 16> pid{};
    if (error != 0 || !readable(state_.control, Clock::now() + kPatience) ||
        read(state_.control, pid.data(), pid.size() - 1) <= 0) {
      rmdir(folder.c_str());
      return failure("cannot run /bin/sh", error != 0 ? error : EAGAIN,
                     "check the limits on processes and open files");
    }
    state_.pid = std::atoi(pid.data());
    return {};
  }

  // Gives 0 or an errno. The shell exits as soon as it has put the rest in the background.
  static int run_shell(std::vector<std::string>& words, int input, int output) {
    std::vector<char*> argv(words.size() + 1);
    for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
#if __GLIBC__ * 100 + __GLIBC_MINOR__ >= 234
    // Otherwise the daemon would keep the test's own pipes and sockets open.
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
#endif
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

    pid_t shell = 0;
    const int error = posix_spawn(&shell, "/bin/sh", &files, &attributes, argv.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    while (error == 0 && waitpid(shell, nullptr, 0) < 0 && errno == EINTR) {
    }
    return error;
  }

  Status connect(const std::string& program) {
    ClientOptions options;
    options.socket = socket();
    options.timeout = std::chrono::seconds(10);
    for (const auto deadline = Clock::now() + kPatience;;) {
      if (auto opened = Client::open(options); opened && opened->ping()) {
        state_.client = std::move(*opened);
        return {};
      }
      const bool exited = readable(state_.running, Clock::now() + std::chrono::milliseconds(2));
      if (exited || Clock::now() >= deadline) {
        return {LARDER_UNAVAILABLE,
                program + (exited ? " did not start" : " did not answer in 30 s") +
                    "; check its flags, and that larderd is on PATH or named by $LARDERD. " +
                    "Its log:\n" + log()};
      }
    }
  }

  static Status failure(const std::string& what, int error, const char* remedy) {
    return {LARDER_UNAVAILABLE,
            what + ": " + std::generic_category().message(error) + "; " + remedy};
  }

  static bool readable(int fd, Clock::time_point deadline) {
    for (pollfd wanted{fd, POLLIN, 0};;) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
      if (left.count() <= 0) return false;
      if (poll(&wanted, 1, static_cast<int>(left.count())) > 0) return true;
    }
  }

  static std::string read_to_end(int fd) {
    std::string text;
    std::array<char, 4096> piece;
    for (const auto deadline = Clock::now() + kPatience; readable(fd, deadline);) {
      const ssize_t size = read(fd, piece.data(), piece.size());
      if (size <= 0) break;
      text.append(piece.data(), static_cast<size_t>(size));
    }
    return text;
  }

  struct State {
    std::string folder;
    pid_t owner = 0;
    pid_t pid = -INT32_MAX;  // kill() takes 0 for the caller's group, and -1 for every process
    int control = -1;        // a socket to the shell, which closes it once all is gone
    int running = -1;        // a pipe that ends with the daemon
    Client client;
  };
  State state_;
};

}  // namespace larder

#endif  // LARDER_TESTING_HPP
