#include "client/cli/entry.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <cmath>
#include <cstdlib>

namespace larder::cli {

std::optional<std::string> normal_score(const std::string& text) {
  char* end = nullptr;
  errno = 0;
  const double score = std::strtod(text.c_str(), &end);
  // ERANGE is also set for the tiniest numbers that a double does hold.
  const bool is_out_of_range = errno == ERANGE && (score == 0 || std::isinf(score));
  if (text.empty() || end != text.c_str() + text.size() || std::isnan(score) || is_out_of_range)
    return std::nullopt;
  return fmt::format("{}", score);
}

}  // namespace larder::cli
