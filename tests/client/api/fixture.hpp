// What the tests of the C++ API share.
#pragma once

#include <gtest/gtest.h>

#include <larder/larder.hpp>

#include "tests/support/daemon.hpp"

namespace larder {

// A handle on the daemon, which must open.
inline Client open_client(const test::Daemon& daemon, int database) {
  auto opened =
      Client::open({.socket = daemon.socket(), .database = database, .timeout = test::kPatience});
  EXPECT_TRUE(opened) << opened.message();
  return *std::move(opened);
}

}  // namespace larder
