#pragma once

#include <hiredis/hiredis.h>

#include <array>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "bench/workload.hpp"

namespace larder::bench {

// A client of any server that speaks the Redis protocol on a Unix socket.
class RedisConnection {
 public:
  using Reply = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;

  // Errors begin with the name.
  explicit RedisConnection(std::string name) : name_(std::move(name)) {}
  // Connected. It throws if the server refuses.
  static RedisConnection open(std::string name, const std::string& socket);

  // Drops the last connection, if there is one. False if the server does not accept a new one.
  bool connect_to(const std::string& socket);
  void hang_up() { context_.reset(); }
  // For a caller that writes and reads for itself, while no reply is awaited here.
  int descriptor() const { return context_->fd; }

  // Requests are pipelined until a reply is asked for. An error throws.
  template <class... Words>
  void send(const Words&... words) {
    std::array starts = {std::string_view(words).data()...};
    const std::array sizes = {std::string_view(words).size()...};
    redisAppendCommandArgv(context_.get(), sizeof...(words), starts.data(), sizes.data());
  }
  void send_words(std::span<const std::string> words);
  void send_for_keys(std::string_view command, std::span<const Key> keys);
  void flush();
  Reply receive();
  // As receive(), but an error from the server is a reply like any other.
  Reply receive_any();
  template <class... Words>
  Reply call(const Words&... words) {
    send(words...);
    return receive();
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const;

  std::string name_;
  std::unique_ptr<redisContext, decltype(&redisFree)> context_{nullptr, redisFree};
};

}  // namespace larder::bench
