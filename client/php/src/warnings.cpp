#include "warnings.hpp"

#include <utility>

#include "messages.hpp"

namespace larder_php {

void Warnings::on_failure(larder_status status, const char* message) {
  const Clock::time_point now = Clock::now();
  if (now - std::exchange(last_failure_, now) > kQuietEndsOutage) warned_ = 0;
  if ((std::exchange(warned_, warned_ | bit_of(status)) & bit_of(status)) != 0) return;
  warn(message);
}

}  // namespace larder_php
