#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <mutex>
#include <string>

#include "base/log.hpp"

namespace larder {

// What `action` writes to the daemon's log.
inline std::string logged(const std::function<void()>& action) {
  static std::once_flag started;
  std::call_once(started, log::start);
  testing::internal::CaptureStderr();
  action();
  return testing::internal::GetCapturedStderr();
}

}  // namespace larder
