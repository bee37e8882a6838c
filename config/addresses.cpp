#include "config/addresses.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace larder::config {
namespace {

constexpr size_t kMaxAddresses = 16;

}  // namespace

Result<std::vector<Address>> parse_addresses(std::string_view text) {
  std::string list = to_lower(text);
  std::ranges::replace(list, ',', ' ');
  std::vector<Address> addresses;
  for (std::string_view word : split_words(list)) {
    const bool optional = word.starts_with('-');
    if (optional) word.remove_prefix(1);
    const std::string host(word == "localhost" ? "127.0.0.1"
                           : word == "*"       ? "0.0.0.0"
                           : word == "::*"     ? "::"
                                               : word);
    in_addr v4{};
    in6_addr v6{};
    if (inet_pton(AF_INET, host.c_str(), &v4) == 1) {
      addresses.push_back({host, optional, ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET});
    } else if (inet_pton(AF_INET6, host.c_str(), &v6) == 1) {
      addresses.push_back({host, optional, IN6_IS_ADDR_LOOPBACK(&v6)});
    } else {
      return Error{
          "is not a list of IP addresses; write one such as \"127.0.0.1 ::1\", with no port"};
    }
  }
  if (addresses.empty() || addresses.size() > kMaxAddresses) {
    return Error{fmt::format("must list 1 to {} addresses; to listen on none, set the port to 0",
                             kMaxAddresses)};
  }
  return addresses;
}

}  // namespace larder::config
