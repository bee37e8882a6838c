#include "client/cli/redis_connection.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <future>
#include <thread>

#include "base/text.hpp"
#include "client/cli/staged_collection.hpp"

namespace larder::cli {
namespace {

// Twice the longest value that Redis takes unless it is configured otherwise.
constexpr size_t kMaxRedisReplySize = size_t{1} << 30;

constexpr std::string_view kMayWantTls = "if it wants TLS, use a local tunnel, such as stunnel";

}  // namespace

Result<RedisConnection> RedisConnection::open(const Endpoint& endpoint,
                                              std::chrono::milliseconds timeout) {
  const auto patience = std::min<std::chrono::milliseconds>(timeout, std::chrono::seconds(10));
  // Connect in a thread that can be abandoned, because the resolver takes no deadline.
  std::packaged_task task([endpoint] {
    return Context(endpoint.is_unix() ? redisConnectUnix(endpoint.host.c_str())
                                      : redisConnect(endpoint.host.c_str(), endpoint.port));
  });
  std::future<Context> connected = task.get_future();
  std::thread thread(std::move(task));
  if (connected.wait_for(patience) != std::future_status::ready) {
    thread.detach();
    return Error{fmt::format("cannot connect within {} ms; check the address", patience.count())};
  }
  thread.join();
  Context context = connected.get();
  if (!context) throw std::bad_alloc();
  if (context->err != 0) {
    return Error{fmt::format("cannot connect: {}; check the address, and that the server runs",
                             printable(context->errstr))};
  }
  return RedisConnection(std::move(context), timeout);
}

void RedisConnection::send(std::span<const std::string> words) {
  fmt::format_to(std::back_inserter(output_), "*{}\r\n", words.size());
  for (const std::string& word : words)
    fmt::format_to(std::back_inserter(output_), "${}\r\n{}\r\n", word.size(), word);
}

Result<RedisReply> RedisConnection::receive() {
  const auto deadline = std::chrono::steady_clock::now() + timeout_;
  for (size_t bytes = 0; bytes <= kMaxRedisReplySize;) {
    void* reply = nullptr;
    if (redisReaderGetReply(context_->reader, &reply) != REDIS_OK)
      return Error{fmt::format("it does not speak the Redis protocol; {}", kMayWantTls)};
    if (reply != nullptr) return RedisReply(static_cast<redisReply*>(reply));
    const Result<size_t> received = exchange(deadline);
    if (!received) return received.error();
    bytes += *received;
  }
  return Error{fmt::format("one reply is over {}; use --match to avoid the key with such members",
                           human_size(kMaxRedisReplySize))};
}

Result<size_t> RedisConnection::exchange(std::chrono::steady_clock::time_point deadline) {
  using namespace std::chrono;
  if (is_interrupted()) return Error{"interrupted"};
  const auto left = ceil<milliseconds>(deadline - steady_clock::now()).count();
  pollfd socket{context_->fd, static_cast<short>(output_.empty() ? POLLIN : POLLIN | POLLOUT), 0};
  const int ready = left > 0 ? poll(&socket, 1, static_cast<int>(left)) : 0;
  if (ready < 0) return Error{describe_errno(errno)};
  if (ready == 0) {
    return Error{
        fmt::format("no answer within {} ms; if it is busy, raise --timeout", timeout_.count())};
  }
  // A failed write is ignored here. The read reports the failure, after any error that the server
  // sent before it closed.
  if ((socket.revents & POLLOUT) != 0) {
    sent_ += std::max<ssize_t>(0, ::send(socket.fd, output_.data() + sent_, output_.size() - sent_,
                                         MSG_NOSIGNAL | MSG_DONTWAIT));
    if (sent_ == output_.size()) output_.erase(0, std::exchange(sent_, 0));
  }
  if ((socket.revents & ~POLLOUT) == 0) return 0;
  // Small, since hiredis moves all that is unread after each reply.
  std::array<char, 16384> input;
  const ssize_t size = recv(socket.fd, input.data(), input.size(), MSG_DONTWAIT);
  if (size < 0 && errno == EAGAIN) return 0;
  if (size <= 0) {
    const std::string cause =
        size == 0 ? "it closed the connection" : "the connection failed: " + describe_errno(errno);
    return Error{has_answered_ ? cause : fmt::format("{}; {}", cause, kMayWantTls)};
  }
  has_answered_ = true;
  if (redisReaderFeed(context_->reader, input.data(), size) != REDIS_OK) throw std::bad_alloc();
  return static_cast<size_t>(size);
}

}  // namespace larder::cli
