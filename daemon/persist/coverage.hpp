#pragma once

#include <array>
#include <atomic>
#include <string>

#include "base/result.hpp"
#include "shm/mapping.hpp"

namespace larder::persist {

// Remembers whether the files in `dir` hold every write. It is a mapped file, so noting a write is
// one store, and survives a kill. It may not survive a power cut, so after a reboot kWhole is
// believed only if the daemon stopped cleanly.
class Coverage {
 public:
  enum Level : uint32_t {
    kBehind = 0,
    kWhole = 1,       // until the next write
    kJournalled = 2,  // every write goes to a journal, which a crash may have cut a moment short
  };

  // Takes the last daemon's word, and durably withdraws the claim that it stopped cleanly.
  static Result<Coverage> open(const std::string& dir);

  Level level() const { return state().level.load(std::memory_order_relaxed); }
  void set(Level level);
  void close_cleanly();

 private:
  struct State {
    std::atomic<Level> level;
    uint32_t stopped_cleanly;
    std::array<char, 40> boot_id;
  };

  State& state() const { return *mapping_.as<State>(); }
  void sync();

  shm::Mapping mapping_;
};

}  // namespace larder::persist
