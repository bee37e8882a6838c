#include "bench/redis_connection.hpp"

#include <stdexcept>

#include "tests/support/wait.hpp"

namespace larder::bench {

RedisConnection RedisConnection::open(std::string name, const std::string& socket) {
  RedisConnection connection(std::move(name));
  if (!connection.connect_to(socket)) connection.fail("it refused a connection");
  return connection;
}

bool RedisConnection::connect_to(const std::string& socket) {
  context_.reset(redisConnectUnix(socket.c_str()));
  if (!context_) throw std::bad_alloc();
  if (context_->err != 0) return false;
  redisSetTimeout(context_.get(), {test::kPatience.count() / 1000, 0});
  return true;
}

void RedisConnection::send_words(std::span<const std::string> words) {
  std::vector<const char*> starts;
  std::vector<size_t> sizes;
  for (const std::string& word : words) {
    starts.push_back(word.data());
    sizes.push_back(word.size());
  }
  redisAppendCommandArgv(context_.get(), static_cast<int>(starts.size()), starts.data(),
                         sizes.data());
}

void RedisConnection::send_for_keys(std::string_view command, std::span<const Key> keys) {
  std::vector<const char*> starts = {command.data()};
  for (const Key& key : keys) starts.push_back(key.data());
  std::vector<size_t> sizes(starts.size(), sizeof(Key));
  sizes.front() = command.size();
  redisAppendCommandArgv(context_.get(), static_cast<int>(starts.size()), starts.data(),
                         sizes.data());
}

void RedisConnection::flush() {
  for (int done = 0; done == 0;) {
    if (redisBufferWrite(context_.get(), &done) != REDIS_OK) fail(context_->errstr);
  }
}

RedisConnection::Reply RedisConnection::receive_any() {
  void* raw = nullptr;
  if (redisGetReply(context_.get(), &raw) != REDIS_OK) fail(context_->errstr);
  return {static_cast<redisReply*>(raw), freeReplyObject};
}

RedisConnection::Reply RedisConnection::receive() {
  Reply reply = receive_any();
  if (reply->type == REDIS_REPLY_ERROR) fail(reply->str);
  return reply;
}

void RedisConnection::fail(const std::string& cause) const {
  throw std::runtime_error(name_ + ": " + cause);
}

}  // namespace larder::bench
