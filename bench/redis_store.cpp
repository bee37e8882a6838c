#include "bench/redis_store.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <stdexcept>

#include "shm/fd.hpp"
#include "tests/support/interrupt.hpp"

namespace larder::bench {
namespace {

int free_port() {
  const shm::Fd probe(::socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof address;
  if (bind(probe.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      getsockname(probe.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    throw std::runtime_error("there is no free port on loopback");
  }
  return ntohs(address.sin_port);
}

}  // namespace

RedisStore::RedisStore(const std::string& program, std::span<const Key> keys, Listening listening,
                       std::vector<std::string> flags)
    : RedisConnection(program),
      program_(program),
      name_(program.substr(program.rfind('/') + 1)),
      port_(listening == kLoopback ? free_port() : 0),
      flags_(std::move(flags)),
      server_(spawn()) {
  connect();
  // Valkey also reports a redis_version, for clients' sake.
  const std::string valkey = info("valkey_version");
  name_ += ' ' + (valkey.empty() ? info("redis_version") : valkey);
  memory_when_empty_ = memory();
  set_pipelined(keys, 1000, kTtl);
}

test::Process RedisStore::spawn() const {
  std::vector<std::string> words = {program_,
                                    "--bind",
                                    "127.0.0.1",
                                    "--port",
                                    std::to_string(port_),
                                    "--unixsocket",
                                    socket(),
                                    "--dir",
                                    folder_.path(),
                                    "--save",
                                    "",
                                    "--maxmemory",
                                    "60gb",
                                    "--maxmemory-policy",
                                    "allkeys-lru"};
  words.insert(words.end(), flags_.begin(), flags_.end());
  return test::Process::spawn(words, folder_ / "log");
}

void RedisStore::compact() {
  const auto await_rewrite = [&] {
    if (!test::wait_until([&] { return info("aof_rewrite_in_progress") == "0"; })) {
      throw std::runtime_error(name_ + " did not finish rewriting its append-only file");
    }
  };
  await_rewrite();
  call("BGREWRITEAOF");
  await_rewrite();
}

void RedisStore::connect() {
  const auto connected_or_dead = [&] { return connect_to(socket()) || !server_.running(); };
  if (!test::wait_until(connected_or_dead) || !server_.running()) {
    throw std::runtime_error(name_ +
                             " did not start. Install it, or give its path (see --help).\n" +
                             test::read_file(folder_ / "log"));
  }
}

void RedisStore::reconnect() {
  if (!connect_to(socket())) throw std::runtime_error(name_ + " refused a connection");
}

std::string RedisStore::info(const std::string& field) {
  const std::string text = call("INFO", "ALL")->str;
  const size_t line = text.find('\n' + field + ':');
  if (line == std::string::npos) return {};
  const size_t start = line + field.size() + 2;
  return text.substr(start, text.find('\r', start) - start);
}

size_t RedisStore::memory() { return std::stoull(info("used_memory")) - memory_when_empty_; }

size_t RedisStore::get_each(std::span<const Key> keys) {
  size_t hits = 0;
  for (const Key& key : keys) {
    const Reply reply = call("GET", text_of(key));
    if (reply->type == REDIS_REPLY_STRING && copy_and_check(key, reply->str, reply->len)) ++hits;
  }
  return hits;
}

void RedisStore::send_set(const Key& key, std::chrono::milliseconds ttl) {
  send("SET", text_of(key), text_of(value_of(key)), "PX", std::to_string(ttl.count()));
}

void RedisStore::set_pipelined(std::span<const Key> keys, size_t depth,
                               std::chrono::milliseconds ttl) {
  for (size_t count = 0; !keys.empty(); keys = keys.subspan(count)) {
    test::throw_if_interrupted();
    count = std::min(depth, keys.size());
    for (const Key& key : keys.first(count)) send_set(key, ttl);
    for (size_t i = 0; i < count; ++i) receive();
  }
}

size_t RedisStore::set_each(std::span<const Key> keys) {
  set_pipelined(keys, 1, kTtl);
  return keys.size();
}

size_t RedisStore::post_each(std::span<const Key> keys) {
  set_pipelined(keys, 100, kTtl);
  return keys.size();
}

void RedisStore::start() {
  server_ = spawn();
  connect();
  const auto takes_writes = [&] {  // it answers -LOADING until then
    send("SET", "up", "1");
    return receive_any()->type == REDIS_REPLY_STATUS;
  };
  if (!test::wait_until(takes_writes)) {
    throw std::runtime_error(name_ + " did not load its file.\n" +
                             test::read_file(folder_ / "log"));
  }
}

}  // namespace larder::bench
