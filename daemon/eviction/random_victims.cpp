#include "daemon/eviction/random_victims.hpp"

namespace larder::eviction {

std::optional<Victim> RandomVictims::choose() {
  for (int tried = 0; tried < shm::kDatabases; ++tried) {
    database_ = (database_ + 1) % shm::kDatabases;
    if (!sampler_.databases().has(database_)) continue;
    if (const store::Slot slot = sampler_.any(database_)) return Victim{database_, slot};
  }
  return std::nullopt;
}

}  // namespace larder::eviction
