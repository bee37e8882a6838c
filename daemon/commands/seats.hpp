#pragma once

#include <cstddef>

namespace larder::commands {

// maxclients, which the fronts share.
struct Seats {
  size_t limit = 0;
  size_t taken = 0;

  bool full() const { return taken >= limit; }
};

// Held by a client while it is connected.
class Seat {
 public:
  explicit Seat(Seats& seats) : seats_(seats) { ++seats_.taken; }
  Seat(const Seat&) = delete;
  Seat& operator=(const Seat&) = delete;
  ~Seat() { --seats_.taken; }

 private:
  Seats& seats_;
};

}  // namespace larder::commands
