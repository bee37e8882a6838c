#include "daemon/lua/sha1.hpp"

#include <fmt/format.h>

namespace larder::lua {

Sha1Digits Sha1::finish() {
  // Older versions of Boost give five words, and newer ones twenty bytes.
  boost::uuids::detail::sha1::digest_type digest;
  state_.get_digest(digest);
  Sha1Digits digits;
  char* end = digits.data();
  for (const auto part : digest) end = fmt::format_to(end, "{:0{}x}", part, 2 * sizeof part);
  return digits;
}

}  // namespace larder::lua
