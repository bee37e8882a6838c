// How a connection begins: it logs in, chooses the protocol, and learns which
// server it has reached.
#include <fmt/format.h>

#include "daemon/upstream/connection.hpp"

namespace larder::upstream {
namespace {

// With five servers behind a balancer that picks at random, one connection in a million fails.
constexpr int kMaxDials = 64;

}  // namespace

std::string_view info_field(std::string_view info, std::string_view name) {
  const std::string label = fmt::format("\n{}:", name);
  const size_t start = info.find(label);
  if (start == std::string_view::npos) return {};
  info.remove_prefix(start + label.size());
  return info.substr(0, info.find_first_of("\r\n"));
}

void Connection::dial() {
  const config::Upstream& settings = context_.settings;
  std::unique_ptr<TlsSession> tls;
  if (context_.certificates) {
    const std::string& name = settings.tls_server_name;
    const bool is_urls =
        !terms_.is_sentinel && settings.sentinels.empty() && endpoint() == settings.endpoint;
    tls = std::make_unique<TlsSession>(context_.certificates,
                                       is_urls && !name.empty() ? name : endpoint().host,
                                       name.empty() ? settings.endpoint.host : name);
  }
  socket_.emplace(context_.loop, terms_.target, std::move(tls), static_cast<Listener&>(*this));
  parser_.emplace(context_.reply_memory_);
  sent_.clear();
  ++dials_;

  log_in();
  transmit({"HELLO", std::to_string(terms_.protocol)},
           {[this](const Value& reply) { on_hello(reply); }});
  if (terms_.asks_run_id) {
    transmit({"INFO", "server"}, {[this](const Value& reply) { on_info(reply); }});
  }
}

void Connection::log_in() {
  const config::Upstream& settings = context_.settings;
  const std::string& user = terms_.is_sentinel ? settings.sentinel_user : settings.user;
  const std::string& password = terms_.is_sentinel ? settings.sentinel_password : settings.password;
  if (password.empty()) return;
  transmit({"AUTH", user.empty() ? "default" : user, password}, {[this](const Value& reply) {
             // The server's error is not quoted, since it may repeat the command with the password.
             if (reply.kind != Value::kError) return;
             fail(terms_.is_sentinel
                      ? "it refused to log the user in; check sentinel-user and sentinel-password"
                      : "it refused to log the user in; check the user and the password");
           }});
}

void Connection::on_hello(const Value& reply) {
  if (reply.kind == Value::kError && reply.text != kSkippedReply) {
    const char* remedy = !reply.text.starts_with("NOAUTH") ? "; it must be a server that has RESP3"
                         : terms_.is_sentinel              ? "; give sentinel-password"
                                                           : "; give its password";
    return fail(fmt::format("it answered HELLO with {}{}", describe_error(reply), remedy));
  }
  const Value* mode = find_field(reply, "mode");
  if (find_field(reply, "proto") == nullptr) {
    return fail("it is not Valkey or Redis, as its reply to HELLO makes no sense");
  }
  if (terms_.is_sentinel != (mode != nullptr && mode->text == "sentinel")) {
    return fail(terms_.is_sentinel ? "it is no Sentinel; for a plain server, write redis://"
                                   : "it is a Sentinel; write redis+sentinel://HOST:PORT/MASTER");
  }
  greeted_ = !terms_.asks_run_id;
}

void Connection::on_info(const Value& reply) {
  // The rights that the first release asked for did not include INFO, so a refusal is tolerated.
  const bool is_denied = reply.text.starts_with("NOPERM") || reply.text.starts_with("ERR");
  if (reply.kind != Value::kError) {
    run_id_ = info_field(reply.text, "run_id");
  } else if (!is_denied || terms_.run_id || context_.settings.transparent) {
    return fail("it answered INFO with " + describe_error(reply));
  }
  greeted_ = !terms_.run_id || terms_.run_id == run_id_;
  if (greeted_) return;
  if (dials_ == kMaxDials) {
    return fail(
        "64 connections in a row have reached other servers than the first; have the balancer "
        "keep a host on one server");
  }
  socket_->close();
  must_dial_ = true;
}

}  // namespace larder::upstream
