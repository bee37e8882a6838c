#pragma once

#include <array>
#include <boost/uuid/detail/sha1.hpp>
#include <string_view>

namespace larder::lua {

// In lower case.
using Sha1Digits = std::array<char, 40>;

class Sha1 {
 public:
  void add(std::string_view bytes) { state_.process_bytes(bytes.data(), bytes.size()); }
  Sha1Digits finish();

 private:
  boost::uuids::detail::sha1 state_;
};

}  // namespace larder::lua
