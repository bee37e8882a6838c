#include "tests/support/daemon.hpp"

#include <algorithm>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace larder::test {

Daemon::Daemon(Flags flags, std::string program)
    : program_(std::move(program)), flags_(std::move(flags)) {
  start();
}

std::string Daemon::built_program() { return LARDERD_PATH; }

std::vector<std::string> Daemon::command() const {
  Flags words = {program_, "--socket", socket(), "--segment", segment(), "--dir", dir()};
  const auto sets_size = [](const std::string& flag) {
    return flag == "--maxmemory" || flag == "--config";
  };
  if (std::ranges::none_of(flags_, sets_size)) words.insert(words.end(), {"--maxmemory", "16mb"});
  words.insert(words.end(), flags_.begin(), flags_.end());
  return words;
}

void Daemon::launch() {
  if (process_ && process_->running()) throw std::logic_error("larderd is already running");
  process_ = Process::spawn(command(), log_file());
}

void Daemon::start() {
  launch();
  bool answered = false;
  const auto answered_or_dead = [&] {
    const Handle client = try_connect(0, std::chrono::seconds(1));
    answered = client && larder_ping(client.get()) == LARDER_OK;
    return answered || !process().running();
  };
  if (!wait_until(answered_or_dead) || !answered) {
    throw std::runtime_error("larderd did not start. Its log:\n" + log());
  }
}

void Daemon::start(Flags flags) {
  flags_ = std::move(flags);
  start();
}

void Daemon::restart() {
  if (stop() != 0) throw std::runtime_error("larderd did not stop cleanly. Its log:\n" + log());
  start();
}

Handle Daemon::try_connect(int database, std::chrono::milliseconds timeout) const {
  const std::unique_ptr<larder_options, decltype(&larder_options_free)> options(
      larder_options_new(), larder_options_free);
  larder_options_set_database(options.get(), database);
  larder_options_set_timeout(options.get(), timeout.count());
  larder_client* client = nullptr;
  return Handle(larder_open(socket().c_str(), options.get(), &client) == LARDER_OK ? client
                                                                                   : nullptr);
}

Handle Daemon::connect(int database, std::chrono::milliseconds timeout) const {
  Handle client = try_connect(database, timeout);
  if (!client) throw std::runtime_error(larder_last_error());
  return client;
}

std::string Daemon::info(std::string_view field) const {
  std::stringstream text;
  const auto append = [](void* stream, const void* bytes, size_t len) {
    *static_cast<std::stringstream*>(stream)
        << std::string_view(static_cast<const char*>(bytes), len);
  };
  if (larder_info(connect().get(), nullptr, append, &text) != LARDER_OK) {
    throw std::runtime_error(larder_last_error());
  }
  const std::string prefix = std::string(field) + ':';
  for (std::string line; std::getline(text, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (line.starts_with(prefix)) return line.substr(prefix.size());
  }
  throw std::runtime_error("INFO has no field " + std::string(field));
}

}  // namespace larder::test
