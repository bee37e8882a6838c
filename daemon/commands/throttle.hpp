#pragma once

#include "daemon/commands/durability.hpp"

namespace larder::commands {

// Slows one client while the journal is congested, if it is among those that congest it. Its front
// then runs none of its requests until the congestion is over.
class Throttle {
 public:
  bool holds(const JournalProgress& journal) const {
    return journal.congestion != 0 && journal.congestion == congestion_ &&
           bytes_ > journal.allowance;
  }

  // The journal is congested, and has taken `bytes` from this client.
  void charge(const JournalProgress& journal, uint64_t bytes) {
    if (std::exchange(congestion_, journal.congestion) != journal.congestion) bytes_ = 0;
    bytes_ += bytes;
  }

  // Called when the journal is congested and the present request would add more than the allowance.
  // Unless the journal is overloaded, a request waits only once, since other clients could
  // otherwise keep it waiting for ever.
  bool makes_long_write_wait(const JournalProgress& journal) {
    if (std::exchange(has_waited_, true) && !journal.overloaded) return false;
    charge(journal, journal.allowance + 1);
    return true;
  }
  void end_request() { has_waited_ = false; }

 private:
  uint64_t congestion_ = 0;
  uint64_t bytes_ = 0;
  bool has_waited_ = false;
};

}  // namespace larder::commands
