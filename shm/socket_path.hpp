// Where a daemon listens when nobody says otherwise.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <string>

namespace larder::shm {

inline constexpr const char* kSystemSocket = "/run/larder/larder.sock";

// The socket of a daemon that this user started with no arguments.
inline std::string user_socket() {
  const char* runtime = secure_getenv("XDG_RUNTIME_DIR");
  if (runtime != nullptr && *runtime != '\0') return std::string(runtime) + "/larder/larder.sock";
  return "/tmp/larder-" + std::to_string(geteuid()) + "/larder.sock";
}

}  // namespace larder::shm
