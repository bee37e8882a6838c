// What someone is told who writes Redis's settings.
#include <gtest/gtest.h>

#include "config/command_line.hpp"
#include "tests/config/fixture.hpp"

namespace larder::config {
namespace {

class RedisConfTest : public ConfigTest {
 protected:
  // The errors for redis.conf's syntax, TOML's, a flag and CONFIG SET.
  std::vector<std::string> refusals(const std::string& name, const std::string& value) {
    const auto message = [](const Result<Config>& config) {
      return config ? "accepted" : config.error().message;
    };
    testing::internal::CaptureStderr();
    const auto line = parse({("--" + name).c_str(), value.c_str()});
    std::string of_flag = testing::internal::GetCapturedStderr();
    if (const auto* parsed = std::get_if<CommandLine>(&line)) {
      of_flag = message(load("", parsed->flags));
    }
    return {message(load(name + ' ' + value)), message(load(name + " = '" + value + "'")), of_flag,
            message(load("")->with(name, value))};
  }
};

TEST_F(RedisConfTest, ADirectiveLeadsToTheSameMeaningOrToNone) {
  const std::array<std::string, 3> cases[] = {
      {"appendonly", "yes", "persistence set to journal"},
      {"AppendOnly", "no", "for no, to snapshot"},
      {"appendfsync", "no", "everysec does so least often"},
      {"save", "900 1 300 10", "set save-interval"},
      {"save", "\"\"", "persistence set to none"},
      {"dbfilename", "dump.rdb", "dir sets their folder"},
      {"appendfilename", "appendonly.aof", "dir sets their folder"},
      {"unixsocketgroup", "wheel", "set socket-group"},
      {"daemonize", "yes", "stays in the foreground"},
      {"logfile", "/var/log/redis.log", "standard error"},
      {"maxmemory-clients", "5%", "outside maxmemory"},
      {"maxmemory_eviction_tenacity", "10", "remove it"},
      {"timeout", "0", "never drops a client for being idle"},
      {"protected-mode", "no", "needs requirepass"},
      {"masterauth", "swordfish", "[[upstream]] table logs in"},
      {"replicaof", "primary 6379", "url in an [[upstream]]"},
      {"replica-read-only", "yes", "does not replicate"},
      {"include", "/etc/other.conf", "reads one file"},
      {"user", "default on >swordfish ~* +@all", "no ACL users"},
      {"tls-port", "6380", "does not speak TLS"},
      {"tls-key-file-pass", "swordfish", "does not speak TLS"},
      {"server_cpulist", "0-3", "systemd unit"},
      {"io-threads", "4", "nothing of that meaning"}};
  for (const auto& [name, value, expected] : cases) {
    for (const std::string& message : refusals(name, value)) {
      EXPECT_PRED2(contains, message, expected);
      EXPECT_FALSE(contains(message, "nearest") || contains(message, "swordfish")) << message;
    }
  }
}

TEST_F(RedisConfTest, AValueLeadsToTheSameMeaning) {
  EXPECT_PRED2(contains, load("persistence = 'AOF'").error().message, "AOF is journal");
  EXPECT_PRED2(contains, load("persistence rdb").error().message, "RDB is snapshot");
  EXPECT_PRED2(contains, load("persistence = false").error().message, "choose none");
  EXPECT_EQ(settings("proto-max-bulk-len = '64mb'"), settings(""));
  EXPECT_PRED2(contains, load("proto-max-bulk-len 512mb").error().message, "always 67108864");
}

TEST_F(RedisConfTest, ADirectiveIsExplainedWhenRepeatedOrBelowAnUpstream) {
  EXPECT_PRED2(contains, load("save = '900 1'\nsave = '60 5'").error().message, "save-interval");
  EXPECT_PRED2(contains, load("[[upstream]]\nappendonly = true").error().message, "persistence");
}

TEST_F(RedisConfTest, OnlyASlipGetsTheNearestSpelling) {
  for (const std::string line :
       {"host = 'a'", "expire = 60", "maxmemory-reserved = 1", "maxmemory-policy = 'allkeys-ttl'",
        "loglevel = 'error'", "appendfsync = 'yes'", "[[upstream]]\ntls = true"}) {
    EXPECT_FALSE(contains(load(line).error().message, "nearest")) << line;
  }
  EXPECT_PRED2(contains, load("prot = 1").error().message, "the nearest is port ");
  EXPECT_PRED2(contains, load("loglevel = 'warn'").error().message, "the nearest is warning");
}

}  // namespace
}  // namespace larder::config
