// What the tests of requests that take several turns share.
#pragma once

#include <functional>

#include "tests/store/rig.hpp"

namespace larder::unit {

using commands::Operations;

inline constexpr size_t kLong = 3 * kLongBytes + 12'345;
inline constexpr int kMostTurns = 100'000;

// Its period is a prime, so a slice that is copied to the wrong place shows.
inline std::string pattern(size_t size, uint64_t seed) {
  shm::Random random(seed);
  std::string bytes(1009, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.below(256));
  while (bytes.size() < size) bytes += bytes;
  bytes.resize(size);
  return bytes;
}

// One client's request, as a front runs it.
class Sliced {
 public:
  using Command = std::function<Reply(Operations&)>;

  Sliced(Rig& rig, Command command)
      : rig_(rig), progress_(rig.engine()), command_(std::move(command)) {}

  // True once it has finished.
  bool take_turn() {
    if (finished_) return true;
    rig_.engine().begin_batch();
    ++turns;
    finished_ = rig_.commands().operations().run_slice(progress_, [&] {
      const Reply reply = command_(rig_.commands().operations());
      status = reply.status;
      data = reply.data;
    });
    return finished_;
  }

  Status finish(const std::function<void()>& between_turns = [] {}) {
    while (!take_turn() && turns < kMostTurns) between_turns();
    return status;
  }

  int turns = 0;
  Status status = commands::kUnfinished;
  std::string data;

 private:
  Rig& rig_;
  commands::Progress progress_;
  Command command_;
  bool finished_ = false;
};

// Without printing megabytes if it does not.
inline testing::AssertionResult holds(Rig& rig, const char* name, const std::string& value) {
  const std::optional<Entry> entry = rig.read(name);
  if (entry && entry->value == value) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << name
         << (entry ? " has other bytes, " + std::to_string(entry->value.size()) + " of them"
                   : " is absent");
}

inline void fill_until_it_evicts(Rig& rig) {
  rig.fill("small", static_cast<int>(*rig.settings.maxmemory / 500), 500, 3'600'000);
  ASSERT_GT(rig.keyspace().statistics().evicted, 0);
  rig.clock.us_per_reading = 100;
}

}  // namespace larder::unit
