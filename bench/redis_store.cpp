// A private redis-server or valkey-server, over a Unix socket with hiredis.
#include <hiredis/hiredis.h>

#include <algorithm>
#include <stdexcept>

#include "bench/store.hpp"
#include "tests/support/interrupt.hpp"

namespace larder::bench {
namespace {

using Connection = std::unique_ptr<redisContext, decltype(&redisFree)>;
using Reply = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;

class RedisStore final : public DurableStore {
 public:
  RedisStore(const std::string& program, std::span<const Key> keys)
      : program_(program),
        keys_(keys.size()),
        name_(program.substr(program.rfind('/') + 1)),
        server_(spawn()) {
    connect();
    name_ += ' ' + version();
    constexpr size_t kPipeline = 1000;
    for (size_t first = 0; first < keys.size(); first += kPipeline) {
      test::throw_if_interrupted();
      set_pipelined(keys.subspan(first, std::min(kPipeline, keys.size() - first)));
    }
  }

  std::string name() const override { return name_; }
  bool remote() const override { return true; }

  size_t get_each(std::span<const Key> keys) override {
    size_t hits = 0;
    for (const Key& key : keys) {
      std::array<const char*, 2> words = {"GET", key.data()};
      const std::array<size_t, 2> sizes = {3, key.size()};
      redisAppendCommandArgv(connection_.get(), words.size(), words.data(), sizes.data());
      const Reply reply = receive();
      if (reply->type == REDIS_REPLY_STRING && copy_and_check(key, reply->str, reply->len)) ++hits;
    }
    return hits;
  }

  void save() override {
    redisAppendCommand(connection_.get(), "SAVE");
    receive();
  }
  void crash() override { server_.kill(); }
  void lose_memory() override {}  // it went with the process
  void start() override {
    server_ = spawn();
    connect();
    const auto takes_writes = [&] {  // it answers -LOADING until then
      const Reply reply(static_cast<redisReply*>(redisCommand(connection_.get(), "SET up 1")),
                        freeReplyObject);
      return reply && reply->type == REDIS_REPLY_STATUS;
    };
    if (!test::wait_until(takes_writes)) {
      throw std::runtime_error(name_ + " did not load its file.\n" +
                               test::read_file(folder_ / "log"));
    }
  }

 private:
  test::Process spawn() const {
    const std::string roomy = std::to_string(keys_ * 512 + (size_t{64} << 20));
    return test::Process::spawn(
        {program_, "--port", "0", "--unixsocket", folder_ / "socket", "--dir", folder_.path(),
         "--save", "", "--maxmemory", roomy, "--maxmemory-policy", "allkeys-lru"},
        folder_ / "log");
  }

  void connect() {
    const auto connected_or_dead = [&] {
      connection_.reset(redisConnectUnix((folder_ / "socket").c_str()));
      return (connection_ && connection_->err == 0) || !server_.running();
    };
    if (!test::wait_until(connected_or_dead) || !server_.running()) {
      throw std::runtime_error(name_ +
                               " did not start. Install it, or give its path (see --help).\n" +
                               test::read_file(folder_ / "log"));
    }
    redisSetTimeout(connection_.get(), {test::kPatience.count() / 1000, 0});
  }

  // Valkey also reports a redis_version, for clients' sake.
  std::string version() {
    redisAppendCommand(connection_.get(), "INFO server");
    const std::string info = receive()->str;
    size_t field = info.find("valkey_version:");
    if (field == std::string::npos) field = info.find("redis_version:");
    const size_t start = info.find(':', field) + 1;
    return info.substr(start, info.find('\r', start) - start);
  }

  void set_pipelined(std::span<const Key> keys) {
    for (const Key& key : keys) {
      const Value value = value_of(key);
      redisAppendCommand(connection_.get(), "SET %b %b PX %lld", key.data(), key.size(),
                         value.data(), value.size(), static_cast<long long>(kTtl.count()));
    }
    for (size_t i = 0; i < keys.size(); ++i) receive();
  }

  Reply receive() {
    void* raw = nullptr;
    if (redisGetReply(connection_.get(), &raw) != REDIS_OK) {
      throw std::runtime_error(name_ + ": " + connection_->errstr);
    }
    Reply reply(static_cast<redisReply*>(raw), freeReplyObject);
    if (reply->type == REDIS_REPLY_ERROR) throw std::runtime_error(name_ + ": " + reply->str);
    return reply;
  }

  std::string program_;
  size_t keys_;
  std::string name_;
  test::Scratch folder_ = test::Scratch::on_disk();
  test::Process server_;
  Connection connection_{nullptr, redisFree};
};

}  // namespace

std::unique_ptr<DurableStore> load_redis(const std::string& program, std::span<const Key> keys) {
  return std::make_unique<RedisStore>(program, keys);
}

}  // namespace larder::bench
