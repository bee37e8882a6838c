#pragma once

#include <larder/larder.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/process.hpp"
#include "tests/support/scratch.hpp"

namespace larder::test {

using Flags = std::vector<std::string>;

struct CloseHandle {
  void operator()(larder_client* client) const { larder_close(client); }
};
using Handle = std::unique_ptr<larder_client, CloseHandle>;

// A private larderd, on files that are removed with it:
//
//   Daemon daemon({"--maxmemory", "8mb", "--maxmemory-policy", "allkeys-lru"});
//   Handle client = daemon.connect();
class Daemon {
 public:
  // Returns once the daemon answers a ping, or throws with its log. Unless the flags have
  // --maxmemory or --config, maxmemory is 16mb, which fits a container's /dev/shm.
  explicit Daemon(Flags flags = {}, std::string program = built_program());

  static std::string built_program();

  // SIGKILL, and SIGTERM with the exit status. Both leave the files for start().
  void kill() { process().kill(); }
  std::optional<int> stop() { return process().terminate(); }
  // Starts again on the same files, with the same flags or new ones.
  void start();
  void start(Flags flags);
  void restart();
  // As start(), without waiting for an answer.
  void launch();

  Process& process() { return process_.value(); }
  // The whole command line, to try a second daemon on the same files.
  std::vector<std::string> command() const;

  std::string socket() const { return disk_ / "larder.sock"; }
  std::string segment() const { return memory_ / "segment"; }
  std::string dir() const { return disk_ / "state"; }
  const Scratch& scratch() const { return disk_; }

  Handle connect(int database = 0, std::chrono::milliseconds timeout = kPatience) const;
  // What every run so far has logged.
  std::string log() const { return read_file(log_file()); }
  // One field of INFO, asked for through a connection of its own. Throws if there is none.
  std::string info(std::string_view field) const;
  int64_t info_number(std::string_view field) const { return std::stoll(info(field)); }

 private:
  std::string log_file() const { return disk_ / "larderd.log"; }
  Handle try_connect(int database, std::chrono::milliseconds timeout) const;

  std::string program_;
  Flags flags_;
  Scratch disk_ = Scratch::on_disk();
  Scratch memory_ = Scratch::in_memory();
  std::optional<Process> process_;  // last, so that it dies before its files go
};

}  // namespace larder::test
