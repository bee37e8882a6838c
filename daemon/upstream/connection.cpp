// A connection's commands and replies. greeting.cpp has what comes before them.
#include "daemon/upstream/connection.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace larder::upstream {
namespace {

using commands::Status;

constexpr size_t kMaxErrorSize = 200;
// So that what follows a long value does not make the buffer move it.
constexpr size_t kRoomForOptions = 4096;
constexpr int64_t kLeastPatienceUs = 1'000'000;
constexpr int64_t kSilenceCheckUs = 100'000;
constexpr int64_t kResolverPollUs = 1'000;
constexpr int64_t kMaxProbeIntervalUs = 250'000;
constexpr int64_t kRetryStepUs = 10'000;
constexpr int64_t kMaxRetryUs = 500'000;

void add_header(std::string& bytes, char marker, size_t count) {
  ((bytes += marker) += std::to_string(count)) += "\r\n";
}

void encode(const Command& command, Connection::Expect expect, std::string& bytes) {
  add_header(bytes, '*', command.size());
  for (const std::string& word : command) {
    add_header(bytes, '$', word.size());
    if (word.size() > kRoomForOptions) bytes.reserve(bytes.size() + word.size() + kRoomForOptions);
    bytes.append(word).append("\r\n");
  }
  // Add a HELLO, whose reply shows that the command's last push has come. Unlike PING,
  // HELLO is never refused.
  if (expect == Connection::Expect::kPushes) bytes += "*1\r\n$5\r\nHELLO\r\n";
}

// A server that is full, or in protected mode, says so whatever it has been sent.
bool turns_away(const Value& reply) {
  return reply.kind == Value::kError &&
         (reply.text.starts_with("ERR max number of clients") || reply.text.starts_with("DENIED"));
}

}  // namespace

std::string describe_error(const Value& error) {
  return quote(std::string_view(error.text).substr(0, kMaxErrorSize));
}

const Value* find_field(const Value& map, std::string_view name) {
  for (size_t i = 0; i + 1 < map.elements.size(); i += 2) {
    if (map.elements[i].text == name) return &map.elements[i + 1];
  }
  return nullptr;
}

// ---- What connections share ----

LinkContext::~LinkContext() {
  for (Connection* connection : all_) due_.push_back(std::move(connection->self_));
  due_.clear();
  resolving_.clear();
}

void LinkContext::step() {
  if (const int64_t now = now_us(); now >= next_check_us_) {
    next_check_us_ = now + kSilenceCheckUs;
    for (Connection* connection : all_) connection->check_silence(now);
  }
  for (const auto& connection : std::exchange(resolving_, {})) connection->schedule();
  // A failure's handlers may queue more.
  while (!due_.empty()) {
    for (const auto& connection : std::exchange(due_, {})) connection->step();
  }
}

int64_t LinkContext::due_us() const {
  if (!due_.empty()) return 0;
  return resolving_.empty() ? next_check_us_ : now_us() + kResolverPollUs;
}

int64_t LinkContext::probe_interval_us() const {
  return std::min(max_stale_us() / 4, kMaxProbeIntervalUs);
}

int64_t LinkContext::patience_us() const { return std::max(max_stale_us(), kLeastPatienceUs); }

int64_t LinkContext::retry_pause_us(size_t failures) {
  return std::min(kRetryStepUs * static_cast<int64_t>(failures), kMaxRetryUs);
}

void LinkContext::close_connections_to_other_servers(const std::string& run_id) {
  for (Connection* connection : all_) {
    if (connection->terms_.run_id.value_or(run_id) != run_id) {
      connection->fail("another server has taken its place");
    }
  }
}

void LinkContext::close_connections_to(const Endpoint& endpoint, std::string_view cause) {
  for (Connection* connection : all_) {
    if (connection->endpoint() == endpoint) connection->fail(cause);
  }
}

// ---- Sending ----

std::shared_ptr<Connection> Connection::open(LinkContext& context, Terms terms) {
  auto connection = std::make_shared<Connection>(context, std::move(terms));
  connection->schedule();
  return connection;
}

Connection::Connection(LinkContext& context, Terms terms)
    : context_(context), terms_(std::move(terms)), protocol_(terms_.protocol) {
  context_.all_.insert(this);
}

Connection::~Connection() { context_.all_.erase(this); }

void Connection::send(const Command& command, OnReply on_reply, Expect expect) {
  blocking_ += expect == Expect::kReplyAtAnyTime;
  enqueue(command, {std::move(on_reply), expect});
}

void Connection::send_first(const Command& command, OnReply on_reply) {
  if (!greeted_ || !failure_.empty()) return send(command, std::move(on_reply));
  transmit(command, {std::move(on_reply)});
}

void Connection::require(const Command& command) {
  auto check = [this, name = command[0]](const Value& reply) {
    if (reply.kind != Value::kError) return;
    fail(fmt::format("it answered {} with {}", name, describe_error(reply)));
  };
  // Reads need not wait: once the connection has failed, their replies are never looked at.
  enqueue(command, {.on_reply = std::move(check), .holds_back = !terms_.only_reads});
}

void Connection::select(int database) {
  if (std::exchange(database_, database) != database) require({"SELECT", std::to_string(database)});
}

void Connection::speak(int protocol) {
  if (std::exchange(protocol_, protocol) != protocol) require({"HELLO", std::to_string(protocol)});
}

void Connection::enqueue(const Command& command, Request request) {
  if (failure_.empty() && waiting_.empty() && has_room()) {
    return transmit(command, std::move(request));
  }
  encode(command, request.expect, request.bytes);
  waiting_.push_back(std::move(request));
  schedule();
}

void Connection::transmit(const Command& command, Request request) {
  encode(command, request.expect, socket_->output());
  note_sent(std::move(request));
  schedule();
}

void Connection::note_sent(Request request) {
  if (sent_.empty()) on_progress();
  held_back_ |= request.holds_back;
  sent_.push_back(std::move(request));
}

void Connection::end_output() {
  if (!std::exchange(ends_output_, true)) schedule();
}

void Connection::pause(bool pauses) {
  if (!socket_ || !greeted_ || std::exchange(socket_->is_paused, pauses) == pauses) return;
  on_progress();
  schedule();
}

void Connection::schedule() {
  if (!std::exchange(scheduled_, true)) context_.due_.push_back(shared_from_this());
}

void Connection::step() {
  if (failure_.empty()) {
    if (std::exchange(must_dial_, false)) dial();
    for (; !waiting_.empty() && has_room(); waiting_.pop_front()) {
      socket_->output() += std::exchange(waiting_.front().bytes, {});
      note_sent(std::move(waiting_.front()));
    }
    if (ends_output_ && greeted_ && waiting_.empty()) socket_->end_output();
  }
  scheduled_ = false;
  self_ = failure_.empty() && !is_idle() ? shared_from_this() : nullptr;
  if (failure_.empty()) {
    socket_->step();
    if (socket_->is_resolving()) context_.resolving_.push_back(shared_from_this());
    return;
  }
  context_.engine.begin_batch();
  parser_.reset();
  blocking_ = 0;
  if (on_failure) std::exchange(on_failure, nullptr)(failure_);
  for (const Request& request : std::exchange(sent_, {})) {
    request.on_reply(commands::error_reply(Status::kOutcomeUnknown, failure_));
  }
  for (const Request& request : std::exchange(waiting_, {})) {
    request.on_reply(commands::error_reply(Status::kUnavailable, failure_));
  }
}

// ---- Receiving ----

void Connection::on_bytes(std::string_view bytes) {
  // This keeps the connection alive: a handler may drop it while the socket is still on the stack.
  schedule();
  context_.engine.begin_batch();
  for (Value reply; failure_.empty() && !must_dial_;) {
    switch (parser_->next(bytes, reply)) {
      case ReplyParser::Outcome::kIncomplete: return;
      case ReplyParser::Outcome::kReply: on_reply(std::exchange(reply, {})); break;
      case ReplyParser::Outcome::kMalformed:
        return fail("it does not speak the Redis protocol, or it wants TLS");
    }
  }
}

void Connection::on_reply(Value reply) {
  if (reply.kind == Value::kPush) return on_push ? on_push(std::move(reply)) : void();
  if (!greeted_ && turns_away(reply)) {
    return fail("it turns connections away: " + describe_error(reply));
  }
  if (sent_.empty()) return fail("it sent a reply that was not asked for");
  if (sent_.front().expect == Expect::kPushes) {
    if (reply.kind == Value::kError && !refusal_) {
      refusal_ = std::move(reply);
      return;
    }
    reply = std::exchange(refusal_, std::nullopt).value_or(Value{Value::kNothing});
  }
  const Request request = std::move(sent_.front());
  sent_.pop_front();
  blocking_ -= request.expect == Expect::kReplyAtAnyTime;
  held_back_ &= !request.holds_back;
  request.on_reply(std::move(reply));
}

// ---- Failing ----

void Connection::check_silence(int64_t now_us) {
  if (sent_.empty() || sent_.front().expect == Expect::kReplyAtAnyTime) return;
  // The resolver has limits of its own, and dialling again would only start another thread.
  if (socket_->is_resolving() || socket_->is_paused) on_progress();
  if (now_us - last_progress_us_ <= terms_.patience_us) return;
  fail(greeted_ || !context_.certificates ? "it does not answer"
                                          : "it does not answer; if it has no TLS, write redis://");
}

void Connection::on_closed(std::string_view cause) {
  const bool may_want_tls = !greeted_ && !context_.certificates && !endpoint().is_unix() &&
                            (cause.ends_with("closed the connection") || cause.ends_with("peer"));
  fail(fmt::format("{}{}", cause, may_want_tls ? "; if it wants TLS, write rediss://" : ""));
}

void Connection::fail(std::string_view cause) {
  if (!failure_.empty()) return;
  failure_ = fmt::format("{}: {}", endpoint().shown(), cause);
  if (context_.certificates) failure_.insert(std::string_view("redis").size(), "s");
  if (socket_) socket_->close();
  schedule();
}

}  // namespace larder::upstream
