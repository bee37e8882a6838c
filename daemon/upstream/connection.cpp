#include "daemon/upstream/connection.hpp"

#include <fmt/core.h>
#include <hiredis/hiredis.h>
#include <sys/socket.h>

#include "base/buffers.hpp"
#include "base/text.hpp"

namespace larder::upstream {
namespace {

constexpr int kMaxReplyDepth = 8;
constexpr size_t kMaxErrorSize = 200;
constexpr size_t kKeptOutputSize = 1 << 20;
// So that what follows a long value does not make the buffer move it.
constexpr size_t kRoomForOptions = 4096;
// A server that owes a reply is given up after max-stale of silence, but no sooner than this.
constexpr std::chrono::microseconds kLeastPatience = std::chrono::seconds(1);

// NOLINTNEXTLINE(misc-no-recursion): to kMaxReplyDepth.
Value copy_of(const redisReply& reply, int depth = 0) {
  switch (reply.type) {
    case REDIS_REPLY_INTEGER: return {Value::kInteger, reply.integer};
    case REDIS_REPLY_STRING: return {Value::kBulk, 0, {reply.str, reply.len}};
    case REDIS_REPLY_STATUS: return {Value::kStatus, 0, {reply.str, reply.len}};
    case REDIS_REPLY_ERROR: return {Value::kError, 0, {reply.str, reply.len}};
    case REDIS_REPLY_ARRAY: break;
    default: return {};
  }
  Value array{Value::kArray};
  for (size_t i = 0; i < reply.elements && depth < kMaxReplyDepth; ++i) {
    array.elements.push_back(copy_of(*reply.element[i], depth + 1));
  }
  return array;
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

void LinkContext::fail(const Endpoint& where, std::string_view cause) {
  if (failure.empty()) failure = fmt::format("{}: {}", where.shown(), cause);
}

void Connection::Free::operator()(redisContext* context) const { redisFree(context); }

Connection::Connection(LinkContext& shared, Endpoint endpoint, const std::string& address,
                       OnReply on_message)
    : shared_(shared),
      endpoint_(std::move(endpoint)),
      on_message_(std::move(on_message)),
      context_(endpoint_.is_unix() ? redisConnectUnixNonBlock(endpoint_.host.c_str())
                                   : redisConnectNonBlock(address.c_str(), endpoint_.port)) {
  if (!context_) throw std::bad_alloc();
  if (context_->err != 0) {
    fail(context_->errstr);
    return;
  }
  watch_.emplace(shared.loop, context_->fd, EPOLLIN, [this](uint32_t events) {
    last_progress_us_ = shared_.now_us();
    if ((events & EPOLLOUT) != 0) write();
    if ((events & ~EPOLLOUT) != 0 && watch_) receive();
  });
  if (!watch_->active()) fail("the kernel cannot watch another socket");
}

Connection::~Connection() = default;

void Connection::send(const Command& command, OnReply on_reply) {
  if (!watch_) return;
  fmt::format_to(std::back_inserter(output_), "*{}\r\n", command.size());
  for (const std::string& word : command) {
    fmt::format_to(std::back_inserter(output_), "${}\r\n", word.size());
    output_.reserve(output_.size() + word.size() + kRoomForOptions);
    output_.append(word).append("\r\n");
  }
  if (idle()) last_progress_us_ = shared_.now_us();
  awaited_.push_back(std::move(on_reply));
  has_news_ = true;
}

void Connection::step(int64_t now_us) {
  if (std::exchange(has_news_, false) && watch_) write();
  const auto patience =
      std::max<std::chrono::microseconds>(shared_.settings.max_stale, kLeastPatience);
  if (!idle() && now_us - last_progress_us_ > patience.count()) fail("it does not answer");
}

void Connection::write() {
  const ssize_t size =
      ::send(context_->fd, output_.data() + sent_, output_.size() - sent_, MSG_NOSIGNAL);
  if (size < 0 && errno != EAGAIN) return fail(describe_errno(errno));
  sent_ += std::max<ssize_t>(size, 0);
  if (sent_ >= output_.size() / 2) output_.erase(0, std::exchange(sent_, 0));
  release_spare(output_, kKeptOutputSize);
  watch_->set_events(output_.empty() ? EPOLLIN : EPOLLIN | EPOLLOUT);
}

void Connection::receive() {
  if (redisBufferRead(context_.get()) != REDIS_OK) return fail(context_->errstr);
  shared_.engine.begin_batch();
  // After a failure anywhere on the link, a reply may be from a server that tracks nothing.
  while (shared_.failure.empty()) {
    void* raw = nullptr;
    if (redisGetReplyFromReader(context_.get(), &raw) != REDIS_OK) {
      return fail("it does not speak the Redis protocol, or it wants TLS");
    }
    if (raw == nullptr) return;
    Value reply = copy_of(*static_cast<redisReply*>(raw));
    freeReplyObject(raw);
    if (turns_away(reply)) return fail("it turns connections away: " + describe_error(reply));
    if (on_message_ && reply.elements.size() == 3 && reply.elements[0].text == "message") {
      on_message_(std::move(reply.elements[2]));
    } else if (idle()) {
      return fail("it sent a reply that was not asked for");
    } else {
      const OnReply on_reply = std::move(awaited_.front());
      awaited_.pop_front();
      on_reply(std::move(reply));
    }
  }
}

void Connection::fail(std::string_view cause) {
  watch_.reset();
  shared_.fail(endpoint_, cause);
}

}  // namespace larder::upstream
