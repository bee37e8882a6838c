#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace larder::config {

struct Address {
  std::string host;  // numeric
  bool optional;     // the daemon starts even if the machine does not have it
  bool loopback;
};

// The value of `bind`, as in redis.conf: "127.0.0.1 -::1". The error is as in values.hpp.
Result<std::vector<Address>> parse_addresses(std::string_view text);

}  // namespace larder::config
