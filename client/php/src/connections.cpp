#include "connections.hpp"

#include <unistd.h>

#include <utility>

namespace larder_php {
namespace {

// Null, or else what went wrong.
const char* open_client(const Target& target, larder_client*& client) {
  const std::unique_ptr<larder_options, void (*)(larder_options*)> options(larder_options_new(),
                                                                           larder_options_free);
  if (!options) return "this process is out of memory";
  larder_options_set_database(options.get(), target.database);
  larder_options_set_timeout(options.get(), target.timeout_ms);
  larder_options_set_fail_fast(options.get(), target.fail_fast ? 1 : 0);
  larder_options_set_lazy_connect(options.get(), 1);
  // PHP-FPM writes over the program's name.
  larder_options_set_name(options.get(), (std::string("php-") + sapi_module.name).c_str());
  const char* socket = target.socket.empty() ? nullptr : target.socket.c_str();
  return larder_open(socket, options.get(), &client) == LARDER_OK ? nullptr : larder_last_error();
}

}  // namespace

Connection::~Connection() {
  close_lease_holder();
  larder_close(client_);
}

void Connection::reopen() {
  larder_client* fresh = nullptr;
  if (open_client(target_, fresh) != nullptr) return;
  close_lease_holder();
  larder_close(std::exchange(client_, fresh));
}

larder_session* Connection::lease_holder() {
  // A forked child cannot use its parent's session.
  if (const pid_t process = getpid(); std::exchange(lease_holder_process_, process) != process) {
    close_lease_holder();
  }
  if (lease_holder_ == nullptr) larder_session_open(client_, &lease_holder_);
  return lease_holder_;
}

void Connection::close_lease_holder() {
  larder_session_close(std::exchange(lease_holder_, nullptr));
}

Opened Connections::to(const Target& target) {
  for (Connection& connection : connections_) {
    if (connection.target() == target) return {&connection};
  }
  if (connections_.size() == kMax) {
    return {.problem =
                "this worker has used 256 combinations of socket, database and timeout; "
                "use fewer"};
  }
  larder_client* client = nullptr;
  if (const char* problem = open_client(target, client)) return {.problem = problem};
  OutdatedKeys& outdated = outdated_[{target.socket, target.database}];
  return {&connections_.emplace_back(target, client, outdated)};
}

void Connections::reopen_all() {
  for (Connection& each : connections_) each.reopen();
}

void Connections::delete_outdated_keys() {
  for (Connection& each : connections_) {
    // Only those of the APCu functions, which never wait for a daemon that is down.
    if (each.target().fail_fast && !each.outdated().empty())
      each.outdated().try_to_delete(each.client());
  }
}

}  // namespace larder_php
