// A configuration file in a folder of its own.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "config/command_line.hpp"
#include "config/config.hpp"

namespace larder::config {

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

inline std::variant<CommandLine, int> parse(std::vector<const char*> arguments) {
  arguments.insert(arguments.begin(), "larderd");
  return parse_command_line(static_cast<int>(arguments.size()), arguments.data());
}

class ConfigTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    file_ = folder_ + "/larder.toml";
    setenv("HOME", "/home/user", 1);
    setenv("XDG_RUNTIME_DIR", "/run/user/7", 1);
    unsetenv("XDG_STATE_HOME");
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  Result<Config> load(const std::string& text, const Assignments& flags = {}) {
    std::ofstream(file_) << text;
    return Config::load(file_, flags);
  }

  Settings settings(const std::string& text, const Assignments& flags = {}) {
    const auto config = load(text, flags);
    if (!config) throw std::runtime_error(config.error().message);
    return config->settings();
  }

  Result<Config> reload(const Config& config, const std::string& text) {
    std::ofstream(file_) << text;
    warnings_.clear();
    return config.reloaded(warnings_);
  }

  std::string folder_ = testing::TempDir() + "larder-config-XXXXXX";
  std::string file_;
  std::vector<std::string> warnings_;
};

}  // namespace larder::config
