#pragma once

#include <larder/larder.hpp>

#include "tests/support/calls.hpp"

namespace larder::test {

inline Client client_of(const std::string& socket) {
  auto client = Client::open({.socket = socket, .timeout = kPatience});
  require_ok(client.code());
  return std::move(*client);
}

}  // namespace larder::test
