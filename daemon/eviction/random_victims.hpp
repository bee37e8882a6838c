#pragma once

#include "daemon/eviction/victims.hpp"

namespace larder::eviction {

// allkeys-random and volatile-random: one random key, with the databases in rotation.
class RandomVictims final : public Victims {
 public:
  explicit RandomVictims(Sampler sampler) : sampler_(std::move(sampler)) {}

  std::optional<Victim> choose() override;

 private:
  Sampler sampler_;
  int database_ = 0;
};

}  // namespace larder::eviction
