#pragma once

#include <fmt/format.h>

#include <initializer_list>
#include <stdexcept>

#include "shm/random.hpp"

namespace larder::simulation {

// Every choice of a run comes from one of these, so a seed replays it.
class Random : public shm::Random {
 public:
  using shm::Random::Random;

  // Never, for 0.
  bool one_in(uint64_t count) { return count != 0 && below(count) == 0; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
};

struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Args>
void require(bool holds, fmt::format_string<Args...> otherwise, Args&&... args) {
  if (!holds) throw Violation(fmt::format(otherwise, std::forward<Args>(args)...));
}

}  // namespace larder::simulation
