#include "daemon/upstream/node.hpp"

#include <fmt/core.h>
#include <netdb.h>

#include <thread>

namespace larder::upstream {
namespace {

Result<std::string> resolve(const std::string& host, size_t attempt, int flags) {
  addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found)) {
    return Error{gai_strerror(error)};
  }
  std::vector<std::string> addresses;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    getnameinfo(each->ai_addr, each->ai_addrlen, text.data(), text.size(), nullptr, 0,
                NI_NUMERICHOST);
    addresses.emplace_back(text.data());
  }
  freeaddrinfo(found);
  return addresses[attempt % addresses.size()];
}

}  // namespace

Node::Node(LinkContext& shared, Endpoint endpoint, size_t attempt, OnReply on_invalidation)
    : shared_(shared),
      endpoint_(std::move(endpoint)),
      on_invalidation_(std::move(on_invalidation)) {
  if (endpoint_.is_unix() || resolve(endpoint_.host, 0, AI_NUMERICHOST)) {
    connect(endpoint_.host);
    return;
  }
  // The resolver blocks, for as long as its own settings allow.
  std::packaged_task task([host = endpoint_.host, attempt] { return resolve(host, attempt, 0); });
  address_ = task.get_future();
  std::thread(std::move(task)).detach();
}

void Node::connect(const std::string& address) {
  Connection& commands = commands_.emplace(shared_, endpoint_, address);
  Connection& invalidations = invalidations_.emplace(shared_, endpoint_, address, on_invalidation_);
  log_in(commands);
  log_in(invalidations);
  if (const int database = shared_.settings.remote_database; database != 0) {
    require(commands, {"SELECT", std::to_string(database)});
  }
  const auto id = std::make_shared<int64_t>();
  require(invalidations, {"CLIENT", "ID"}, [this, id](const Value& reply) {
    if (reply.kind != Value::kInteger) {
      shared_.fail(endpoint_, "it is not Valkey or Redis, as its CLIENT ID is no number");
    }
    *id = reply.integer;
  });
  require(invalidations, {"SUBSCRIBE", "__redis__:invalidate"}, [this, id](const Value&) {
    require(*commands_, {"CLIENT", "TRACKING", "ON", "REDIRECT", std::to_string(*id)},
            [this](const Value&) {
              tracking_ = true;
              for (auto& [command, on_reply] : std::exchange(waiting_, {})) {
                commands_->send(command, std::move(on_reply));
              }
            });
  });
}

void Node::log_in(Connection& connection) {
  const config::Upstream& settings = shared_.settings;
  if (settings.password.empty()) return;
  const Command auth{"AUTH", settings.user.empty() ? "default" : settings.user, settings.password};
  connection.send(auth, [this](const Value& reply) {
    // Not in the server's words, which may repeat the command.
    if (reply.kind == Value::kError) {
      shared_.fail(endpoint_, "it refused to log the user in; check the user and the password");
    }
  });
}

void Node::require(Connection& connection, const Command& command, const OnReply& on_reply) {
  connection.send(command, [this, name = command[0], on_reply](Value reply) {
    if (reply.kind == Value::kError) {
      shared_.fail(endpoint_, fmt::format("it answered {} with {}", name, describe_error(reply)));
    } else if (on_reply) {
      on_reply(std::move(reply));
    }
  });
}

void Node::send(const Command& command, OnReply on_reply) {
  if (tracking_) return commands_->send(command, std::move(on_reply));
  waiting_.emplace_back(command, std::move(on_reply));
}

void Node::ping_invalidations(const std::function<void()>& on_reply) {
  require(*invalidations_, {"PING"}, [on_reply](const Value&) { on_reply(); });
}

void Node::step(int64_t now_us) {
  if (resolving() && address_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    const Result<std::string> address = address_.get();
    address ? connect(*address) : shared_.fail(endpoint_, address.error().message);
  }
  if (!commands_) return;
  commands_->step(now_us);
  invalidations_->step(now_us);
}

}  // namespace larder::upstream
