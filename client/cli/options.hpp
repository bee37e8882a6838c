#pragma once

#include <chrono>
#include <larder/larder.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace larder::cli {

struct Options {
  // `usual_timeout` holds unless --timeout was given.
  Answer<Client> connect(int to_database, std::chrono::milliseconds usual_timeout) const {
    return Client::open(
        {.socket = socket, .database = to_database, .timeout = timeout.value_or(usual_timeout)});
  }

  std::string socket;
  std::optional<int> database;
  std::optional<std::chrono::milliseconds> timeout;
  bool read_input = false;
  bool raw = false;
  bool json = false;
  bool null = false;
  bool post = false;
  bool help = false;
  bool version = false;
  std::vector<std::string_view> words;  // the command and its arguments
};

// Options end at the command, so an argument may start with a dash.
Result<Options> parse_options(int argc, char** argv);
std::string help_text();

}  // namespace larder::cli
