#include "config/paths.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <set>

#include "base/text.hpp"
#include "config/values.hpp"
#include "shm/socket_path.hpp"

namespace larder::config {
namespace {

namespace fs = std::filesystem;

// The XDG specification says to ignore a relative path.
std::optional<fs::path> folder_from_environment(const char* variable) {
  const char* value = secure_getenv(variable);
  if (value == nullptr || value[0] != '/') return std::nullopt;
  return fs::path(value);
}

std::optional<fs::path> state_home() {
  if (auto state = folder_from_environment("XDG_STATE_HOME")) return state;
  if (const auto home = folder_from_environment("HOME")) return *home / ".local/state";
  return std::nullopt;
}

}  // namespace

Result<std::string> parse_path(std::string_view text, const std::string& folder,
                               size_t max_length) {
  text = trim(text);
  if (text.empty()) return Error{"is empty; give a path, or leave the setting out"};
  if (text.starts_with('$')) return Error{"names a variable; write the path out in full"};

  fs::path path = fs::path(folder) / text;
  if (text.starts_with('~')) {
    const auto home = folder_from_environment("HOME");
    if (!home || !(text == "~" || text.starts_with("~/"))) {
      return Error{"names a home folder that is not known; write the path out in full"};
    }
    path = home->string() + std::string(text.substr(1));
  }
  std::error_code failure;
  path = fs::absolute(path, failure).lexically_normal();
  if (failure) return Error{"cannot be made absolute: " + failure.message()};
  if (!path.has_filename()) path = path.parent_path();

  if (path.native().size() > max_length) {
    return Error{fmt::format("is too long: {} bytes in full, and Linux allows {}; shorten it",
                             path.native().size(), max_length)};
  }
  return path.string();
}

Result<> fill_default_paths(Settings& settings) {
  const auto user_socket = parse_path(shm::user_socket(), {}, kMaxSocketPath);
  if (settings.socket.empty()) {
    if (!user_socket) {
      return Error{fmt::format("socket: the default, {}, {} with --socket",
                               quote(shm::user_socket()), user_socket.error().message)};
    }
    settings.socket = *user_socket;
  }

  // Never change this name: an upgraded daemon would not find its predecessor's files.
  const std::string instance =
      fmt::format("{:016x}", XXH64(settings.socket.data(), settings.socket.size(), 0));
  if (settings.segment.empty()) settings.segment = "/dev/shm/larder-" + instance;

  if (settings.dir.empty()) {
    const auto state = state_home();
    if (!state) return Error{"dir: no default, as neither XDG_STATE_HOME nor HOME is set; set dir"};
    fs::path dir = *state / "larder";
    if (!user_socket || settings.socket != *user_socket) dir /= instance;
    settings.dir = dir.lexically_normal();
  }

  std::set<std::string_view> taken;
  for (const std::string* path : {&settings.socket, &settings.readonly_socket, &settings.segment,
                                  &settings.dir, &settings.unixsocket}) {
    if (!path->empty() && !taken.insert(*path).second) {
      return Error{
          fmt::format("two settings name the same path, {}; give each its own", quote(*path))};
    }
  }
  return {};
}

}  // namespace larder::config
