// Reads of collections, from the segment and through the daemon, and what surrounds them.
#include <gtest/gtest.h>

#include <cmath>
#include <map>

#include "tests/client/cpp_client.hpp"
#include "tests/client/lfu_counter.hpp"
#include "tests/client/relay.hpp"
#include "tests/support/checked_value.hpp"

namespace larder::test {
namespace {

using namespace std::chrono_literals;

template <class List>
List sorted(List list) {
  std::sort(list.begin(), list.end());
  return list;
}

// The parameter says whether the reader is kept from the segment.
class CollectionReads : public testing::TestWithParam<bool> {
 protected:
  void TearDown() override {
    reader_ = Client();
    EXPECT_EQ(contains(*writer_.info("commandstats"), "cmdstat_hget"), GetParam());
  }

  void expect_hash(const std::string& key, const std::map<std::string, std::string>& model) {
    std::vector<std::string> names = {"absent"};
    Client::Values values = {std::nullopt};
    for (const auto& [name, value] : model) {
      names.push_back(name);
      values.emplace_back(value);
      if (names.size() % 64 < 8) {
        EXPECT_TRUE(reader_.hget(key, name).value_or("?") == value);
      }
    }
    EXPECT_TRUE(reader_.hget(key, "absent").miss());
    EXPECT_TRUE(*reader_.hmget(key, names) == values);
    const auto all = reader_.hgetall(key);
    EXPECT_EQ(all.code(), model.empty() ? LARDER_MISS : LARDER_OK);
    EXPECT_TRUE(sorted(*all) == Client::Fields(model.begin(), model.end()));
  }

  Daemon daemon_;
  Relay relay_{daemon_, [](shm::Welcome& welcome) { ++welcome.segment_format; }};
  Client writer_ = client_of(daemon_.socket());
  Client reader_ = client_of(GetParam() ? relay_.socket() : daemon_.socket());
};

INSTANTIATE_TEST_SUITE_P(LocallyAndThroughTheDaemon, CollectionReads, testing::Bool());

TEST_P(CollectionReads, TellApartNamesThatTheIndexCannot) {
  // They differ only in a byte that the digest leaves out, and so does "absent".
  std::map<std::string, std::string> model;
  for (char letter = '0'; letter <= 'Z'; ++letter) {
    const std::string name = std::string("a") + letter + "sent";
    ASSERT_TRUE(writer_.hset("hash", name, model[name] = std::string(1, letter)));
  }
  expect_hash("hash", model);
}

TEST_P(CollectionReads, GiveWhatWasWrittenAtEverySize) {
  // Either side of the end of a small set and a small hash, and then a tree of three levels.
  for (const size_t count : {0, 1, 128, 129, 512, 513, 7000}) {
    SCOPED_TRACE(count);
    std::map<std::string, std::string> model;
    std::vector<std::string> members;
    std::vector<std::string> scoring = {"zadd", "scores"};
    for (size_t i = 0; i < count; ++i) {
      members.push_back(std::to_string(i));
      model[members.back()] = count > 513 ? make_checked(members.back(), 0, 200) : "v";
      scoring.insert(scoring.end(), {members.back() + ".25", members.back()});
    }
    std::vector<Field> fields;
    fields.reserve(count);
    for (const auto& [name, value] : model) fields.push_back({name, value});
    ASSERT_TRUE(writer_.clear() && writer_.hset("hash", fields) && writer_.sadd("set", members));
    ASSERT_TRUE(count == 0 || writer_.command(scoring));

    expect_hash("hash", model);
    EXPECT_TRUE(sorted(*reader_.smembers("set")) == sorted(members));
    for (size_t i = 0; i < count; i += 1 + count / 50) {
      EXPECT_TRUE(reader_.sismember("set", members[i]));
      EXPECT_EQ(*reader_.zscore("scores", members[i]), static_cast<double>(i) + 0.25);
    }
    EXPECT_TRUE(reader_.sismember("set", "absent").miss());
    EXPECT_TRUE(reader_.zscore("scores", "absent").miss());
  }
}

TEST_P(CollectionReads, TakeKeysNamesAndValuesOfEveryLength) {
  for (const size_t key_size : {0, 4040, 4081, 4094, LARDER_MAX_KEY_SIZE}) {
    const std::string key(key_size, '\0');
    std::map<std::string, std::string> model;
    for (const size_t size : {0, 253, 254, 5000, LARDER_MAX_MEMBER_SIZE}) {
      const std::string name(size, '\xfe');
      model[name] = make_checked(name, 1, 16 + 2 * size).substr(0, size < 5000 ? size : 2 * size);
      ASSERT_TRUE(writer_.hset(key, name, model[name]));
      expect_hash(key, model);
    }
    EXPECT_TRUE(reader_.hget(key, std::string(255, '\xfe')).miss());
  }
  for (const char* score : {"0", "0.1", "-1e308", "5e-324", "inf", "-inf", "9007199254740993"}) {
    ASSERT_TRUE(writer_.command({"zadd", "scores", score, ""}));
    EXPECT_EQ(reader_.zscore("scores", "").value_or(NAN), std::strtod(score, nullptr));
  }
}

TEST_P(CollectionReads, RefuseAnotherTypeExceptInABatch) {
  ASSERT_TRUE(writer_.set("string", "1") && writer_.hset("hash", "f", "v") &&
              writer_.sadd("set", {"f"}) && writer_.command({"zadd", "zset", "1", "f"}) &&
              writer_.command({"rpush", "list", "f"}));
  for (const std::string key : {"string", "hash", "set", "zset", "list"}) {
    SCOPED_TRACE(key);
    const auto expect_for = [&](std::string_view type, const Status& status) {
      EXPECT_EQ(status.code(), key == type ? LARDER_OK : LARDER_WRONG_TYPE) << type;
      EXPECT_EQ(contains(status.message(), "WRONGTYPE"), key != type) << status.message();
    };
    expect_for("string", reader_.get(key));
    expect_for("string", reader_.get_or_compute(key, 1h, [] { return "computed"; }));
    expect_for("hash", reader_.hget(key, "f"));
    expect_for("hash", reader_.hmget(key, {"f"}));
    expect_for("hash", reader_.hgetall(key));
    expect_for("set", reader_.smembers(key));
    expect_for("set", reader_.sismember(key, "f"));
    expect_for("zset", reader_.zscore(key, "f"));
    expect_for("hash", reader_.hset(key, "g", "v"));
    expect_for("set", reader_.srem(key, {"g"}));
    expect_for("string", reader_.getex(key, 1h));
    EXPECT_TRUE(reader_.exists(key) && reader_.expire(key, 2h));
    EXPECT_GT(reader_.ttl(key)->value_or(0ms), 1h);
  }
  EXPECT_EQ(*reader_.get_many({"hash", "string"}), (Client::Values{std::nullopt, "1"}));
  EXPECT_TRUE(reader_.del("list"));
}

TEST_P(CollectionReads, CountAsInRedisAndCanDeclineToWait) {
  ASSERT_TRUE(writer_.hset("hash", "f", "value"));
  const auto try_read = [&] {
    std::array<char, 8> room{};
    return larder_hget(reader_.handle(), "hash", 4, "f", 1, LARDER_NO_WAIT, room.data(),
                       room.size(), nullptr);
  };
  const int64_t hits_before = daemon_.info_number("keyspace_hits");
  const int64_t misses_before = daemon_.info_number("keyspace_misses");
  EXPECT_TRUE(reader_.hget("hash", "f") && reader_.hmget("hash", {"f", "g"}));
  EXPECT_TRUE(reader_.hget("hash", "absent").miss() && reader_.hget("absent", "f").miss());
  EXPECT_EQ(try_read(), GetParam() ? LARDER_UNAVAILABLE : LARDER_OK);
  EXPECT_EQ(daemon_.info_number("keyspace_hits") - hits_before, GetParam() ? 3 : 4);
  EXPECT_EQ(daemon_.info_number("keyspace_misses") - misses_before, 1);
}

TEST(Collections, AreReadAndExpireWithoutTheDaemon) {
  Daemon daemon;
  const Client cache = client_of(daemon.socket());
  ASSERT_TRUE(cache.hset("kept", "f", "v") && cache.hset("hash", "f", "v") &&
              cache.sadd("set", {"m"}) && cache.command({"zadd", "zset", "1", "m"}));
  for (const char* key : {"hash", "set", "zset"}) ASSERT_TRUE(cache.expire(key, 200ms));
  daemon.kill();
  std::this_thread::sleep_for(210ms);
  EXPECT_EQ(*cache.hget("kept", "f"), "v");
  EXPECT_TRUE(cache.hget("hash", "f").miss() && cache.hgetall("hash").miss());
  EXPECT_EQ(*cache.hmget("hash", {"f"}), Client::Values(1));
  EXPECT_TRUE(cache.smembers("set").miss() && cache.sismember("set", "m").miss());
  EXPECT_TRUE(cache.zscore("zset", "m").miss());
  EXPECT_TRUE(cache.get("hash").miss()) << "a key that has expired has no type";
}

TEST(Collections, AReadIsAnAccessUnlessItsBufferIsTooSmall) {
  const Daemon daemon({"--maxmemory-policy", "allkeys-lfu", "--lfu-decay-time", "0"});
  ASSERT_TRUE(client_of(daemon.socket()).hset("hash", "f", "value"));
  const uint32_t before = lfu_counter(daemon, "hash");
  for (const size_t room : {4, 5}) {
    std::string buffer(room, '\0');
    EXPECT_EQ(*client_of(daemon.socket()).hget("hash", "f", buffer), 5U);
    EXPECT_TRUE(settles_at_clients(daemon, 0));
    EXPECT_EQ(lfu_counter(daemon, "hash"), before + room / 5);
  }
}

TEST(Collections, PostsLostWithTheDaemonAreReportedAndNeverApplied) {
  Daemon daemon;
  const Client cache = client_of(daemon.socket());
  ASSERT_TRUE(cache.sadd("set", {"acknowledged"}));
  daemon.process().pause();
  ASSERT_TRUE(cache.post().sadd("set", {"lost"}));
  daemon.kill();
  daemon.start();
  EXPECT_TRUE(cache.ping());
  EXPECT_EQ(cache.sync().code(), LARDER_UNAVAILABLE);
  EXPECT_EQ(*cache.smembers("set"), std::vector<std::string>{"acknowledged"});
}

TEST(Collections, TheReadOnlySocketTakesOnlyCommandsThatReadKeys) {
  const Scratch scratch = Scratch::on_disk();
  const Daemon daemon({"--readonly-socket", scratch / "read-only.sock"});
  ASSERT_TRUE(client_of(daemon.socket()).hset("hash", "f", "v"));
  const Client reader = client_of(scratch / "read-only.sock");
  EXPECT_EQ(*reader.hget("hash", "f"), "v");
  EXPECT_EQ(reader.command({"hlen", "hash"})->integer(), 1);
  EXPECT_EQ(reader.command({"hmget", "hash", std::string(60'000, 'f'), "f"})->size(), 2U);
  EXPECT_TRUE(reader.post().hdel("hash", {"f"}));
  for (const Status& status : std::initializer_list<Status>{
           reader.sync(), reader.hset("hash", "f", "new"), reader.command({"del", "hash"}),
           reader.hset("hash", "f", std::string(2 << 20, 'v')), reader.command({"flushall"}),
           reader.command({"config", "get", "*"}), reader.command({"config", "set", "hz", "1"}),
           reader.command({"publish", "news", "x"}), reader.command({"slowlog", "get"}),
           reader.command({"eval_ro", "return 1", "0"}), reader.command({"nonsense"})}) {
    EXPECT_EQ(status.code(), LARDER_PERMISSION_DENIED) << status.message();
  }
  EXPECT_EQ(*reader.hgetall("hash"), (Client::Fields{{"f", "v"}}));
}

// The released library's other calls are tried in tests/release. It sends a kGet only by chance.
TEST(Collections, GiveAClientFromBeforeThemAStatusThatItKnows) {
  const Daemon daemon;
  ASSERT_TRUE(client_of(daemon.socket()).hset("", "f", "v"));
  const RawClient old(daemon);
  EXPECT_EQ(old.ask({.number = 1, .op = shm::Op::kGet, .amount = 100}),
            shm::Status::kInvalidArgument);
}

}  // namespace
}  // namespace larder::test
