// A blocking connection to a Valkey or Redis, through hiredis. Every wait has a deadline.
#pragma once

#include <hiredis/hiredis.h>

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/redis_url.hpp"

namespace larder::cli {

struct FreeHiredis {
  void operator()(redisContext* context) const { redisFree(context); }
  void operator()(redisReply* reply) const { freeReplyObject(reply); }
};

using RedisReply = std::unique_ptr<redisReply, FreeHiredis>;

// Empty unless it is a string, a status or an error.
inline std::string_view text_of(const redisReply& reply) {
  return reply.str != nullptr ? std::string_view(reply.str, reply.len) : "";
}

class RedisConnection {
 public:
  // `timeout` is for each reply, and for connecting if it is under ten seconds.
  static Result<RedisConnection> open(const Endpoint& endpoint, std::chrono::milliseconds timeout);

  // It goes out when a reply is next awaited.
  void send(std::span<const std::string> words);
  void send(std::initializer_list<std::string> words) { send({words.begin(), words.size()}); }
  // The next reply, which may be the server's error. After a failure the connection is of no use.
  Result<RedisReply> receive();

 private:
  using Context = std::unique_ptr<redisContext, FreeHiredis>;

  RedisConnection(Context context, std::chrono::milliseconds timeout)
      : context_(std::move(context)), timeout_(timeout) {}

  // Waits until it can send or receive, and does. Gives the number of bytes received.
  Result<size_t> exchange(std::chrono::steady_clock::time_point deadline);

  Context context_;
  std::chrono::milliseconds timeout_;
  // Requests are buffered here and not in hiredis, whose writes block and can raise SIGPIPE.
  std::string output_;
  size_t sent_ = 0;
  bool has_answered_ = false;
};

}  // namespace larder::cli
