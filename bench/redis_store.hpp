#pragma once

#include "bench/redis_connection.hpp"
#include "bench/store.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch.hpp"

namespace larder::bench {

// A private redis-server or valkey-server, over a Unix socket with hiredis.
class RedisStore final : public DurableStore, public RedisConnection {
 public:
  enum Listening : uint8_t { kSocketOnly, kLoopback };

  RedisStore(const std::string& program, std::span<const Key> keys,
             Listening listening = kSocketOnly, std::vector<std::string> flags = {});

  int port() const { return port_; }
  std::string socket() const { return folder_ / "socket"; }
  // Empty if INFO has no such field.
  std::string info(const std::string& field);
  void send_set(const Key& key, std::chrono::milliseconds ttl);
  void set_pipelined(std::span<const Key> keys, size_t depth, std::chrono::milliseconds ttl);

  std::string name() const override { return name_; }
  bool remote() const override { return true; }
  size_t get_each(std::span<const Key> keys) override;
  size_t memory() override;
  size_t set_each(std::span<const Key> keys) override;
  size_t post_each(std::span<const Key> keys) override;
  pid_t pid() override { return server_.pid(); }
  void disconnect() override { hang_up(); }
  void reconnect() override;

  void save() override { call("SAVE"); }
  void compact() override;
  void crash() override { server_.kill(); }
  void lose_memory() override {}  // it went with the process
  void start() override;

 private:
  test::Process spawn() const;
  void connect();

  std::string program_;
  std::string name_;
  int port_;
  std::vector<std::string> flags_;
  test::Scratch folder_ = test::Scratch::on_disk();
  test::Process server_;
  size_t memory_when_empty_ = 0;
};

}  // namespace larder::bench
