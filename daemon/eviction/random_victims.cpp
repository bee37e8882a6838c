#include "daemon/eviction/random_victims.hpp"

namespace larder::eviction {

std::optional<Victim> RandomVictims::choose() {
  for (int tried = 0; tried < shm::kDatabases; ++tried) {
    database_ = (database_ + 1) % shm::kDatabases;
    const auto& slots = sampler_.sample(database_, 1);
    if (!slots.empty()) return Victim{database_, slots[random_.below(slots.size())]};
  }
  return std::nullopt;
}

}  // namespace larder::eviction
