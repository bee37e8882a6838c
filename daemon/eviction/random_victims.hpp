#pragma once

#include "daemon/eviction/victims.hpp"

namespace larder::eviction {

// allkeys-random and volatile-random: one random key, with the databases in rotation.
class RandomVictims final : public Victims {
 public:
  RandomVictims(Sampler sampler, shm::Random& random)
      : sampler_(std::move(sampler)), random_(random) {}

  std::optional<Victim> choose() override;

 private:
  Sampler sampler_;
  shm::Random& random_;
  int database_ = 0;
};

}  // namespace larder::eviction
