#pragma once

#include <array>
#include <string>

#include "base/result.hpp"
#include "shm/fd.hpp"

namespace larder::persist {

// Remembers, in a small file, whether the snapshot and the journals hold every write.
//
// The first write after a snapshot ends kWhole without waiting for the disk. That survives a kill
// but perhaps not a power cut, so after a reboot kWhole is believed only if the daemon stopped
// cleanly.
class Coverage {
 public:
  enum Level : uint32_t {
    kBehind = 0,
    kWhole = 1,       // until the next write, or until someone changes the files
    kJournalled = 2,  // writes go to a journal, which a crash may have cut a moment short
  };

  // Takes the last daemon's word, and writes nothing.
  static Result<Coverage> open(const std::string& dir);

  Level level() const { return state_.level; }
  // Each has reached the kernel when it returns, and the disk after sync().
  void set(Level level, bool stopped_cleanly = false);
  // May be called on any thread.
  void sync() const;

 private:
  struct State {
    Level level = kBehind;
    uint32_t stopped_cleanly = 0;
    uint64_t files = 0;  // for kWhole: their fingerprint
    std::array<char, 40> boot_id{};
  };

  std::string dir_;
  shm::Fd file_;
  State state_;
};

}  // namespace larder::persist
