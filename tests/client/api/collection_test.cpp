// The calls for collections and Client::command(), against a real daemon. What the reads give is
// compared with a model in tests/client/collections_test.cpp.
#include <gtest/gtest.h>

#include <larder/larder.hpp>

#include "tests/client/api/fixture.hpp"

namespace larder {
namespace {

using namespace std::literals;

class CollectionTest : public testing::Test {
 protected:
  static bool says(const Status& status, std::string_view part) {
    return std::string_view(status.message()).find(part) != std::string_view::npos;
  }

  test::Daemon daemon;
  Client client = open_client(daemon, 2);
};

TEST_F(CollectionTest, WritesCountWhatTheyChangeAndKeepTheTtl) {
  EXPECT_EQ(*client.hset("hash", {{"a", "1"}, {"b", "2"}, {"a", "3"}}), 2U);
  ASSERT_TRUE(client.expire("hash", 1h));
  EXPECT_EQ(*client.hset("hash", "b", "4"), 0U);
  EXPECT_EQ(*client.hmget("hash", {"a", "b"}), (Client::Values{"3", "4"}));
  EXPECT_EQ(*client.hdel("hash", {"a", "absent"}), 1U);
  EXPECT_GT(client.ttl("hash")->value_or(0ms), 59min);
  EXPECT_EQ(*client.hdel("hash", {"b"}), 1U);
  EXPECT_TRUE(client.exists("hash").miss());

  EXPECT_EQ(*client.sadd("set", {"a", "b", "a"}), 2U);
  EXPECT_EQ(*client.srem("set", {"a", "absent"}), 1U);
  EXPECT_TRUE(client.srem("absent", {"a"}));
  EXPECT_TRUE(client.sadd("nothing", {}));
  EXPECT_EQ(*client.size(), 1U);
  EXPECT_TRUE(open_client(daemon, 0).smembers("set").miss());
}

TEST_F(CollectionTest, PostsApplyInOrderAndSyncReportsARefusal) {
  const std::string long_value(100'000, 'v');
  for (int i = 0; i < 1000; ++i) {
    ASSERT_TRUE(client.post().hset("hash", "last", std::to_string(i)));
    ASSERT_TRUE(client.post().sadd("set", {std::to_string(i)}));
    ASSERT_TRUE(client.post().srem("set", {std::to_string(i - 1)}));
  }
  ASSERT_TRUE(client.post().hset("hash", {{"long", long_value}, {"gone", ""}}));
  ASSERT_TRUE(client.post().hdel("hash", {"gone"}));
  ASSERT_TRUE(client.sync());
  EXPECT_EQ(*client.hmget("hash", {"last", "long", "gone"}),
            (Client::Values{"999", long_value, std::nullopt}));
  EXPECT_EQ(*client.smembers("set"), std::vector{"999"s});

  EXPECT_TRUE(client.post().sadd("hash", {"m"}));
  EXPECT_EQ(client.sync().code(), LARDER_WRONG_TYPE);
  EXPECT_TRUE(client.sync());
}

TEST_F(CollectionTest, AWriteThatDoesNotFitIsRefusedWhole) {
  ASSERT_TRUE(client.hset("hash", "a", "old"));
  EXPECT_EQ(client.hset("hash", {{"a", "new"}, {"b", std::string(17 << 20, 'v')}}).code(),
            LARDER_OUT_OF_MEMORY);
  EXPECT_EQ(*client.hgetall("hash"), (Client::Fields{{"a", "old"}}));
}

TEST_F(CollectionTest, BadArgumentsChangeNothing) {
  const std::string too_long(LARDER_MAX_MEMBER_SIZE + 1, 'x');
  for (const Status& status : std::initializer_list<Status>{
           client.hset("k", {{"a", "1"}, {too_long, "2"}}), client.hset(too_long, "a", "1"),
           client.hdel("k", {too_long}), client.sadd("k", {"a", too_long}),
           client.hget("k", too_long), client.hmget("k", {"a", too_long}), client.hgetall(too_long),
           client.sismember("k", too_long), client.zscore("k", too_long)}) {
    EXPECT_EQ(status.code(), LARDER_TOO_LARGE) << status.message();
  }
  larder_client* raw = client.handle();
  const larder_bytes nowhere{nullptr, 1};
  const larder_bytes member{"m", 1};
  for (const larder_status status :
       {larder_sadd(raw, "k", 1, &nowhere, 1, 0, nullptr),
        larder_sadd(raw, "k", 1, nullptr, 1, 0, nullptr),
        larder_sadd(raw, "k", 1, &member, 1, LARDER_NO_WAIT, nullptr),
        larder_sadd(nullptr, "k", 1, &member, 1, 0, nullptr),
        larder_sismember(raw, "k", 1, "m", 1, LARDER_POST),
        larder_hget(raw, "k", 1, "f", 1, 0, nullptr, 1, nullptr),
        larder_hmget(raw, "k", 1, nullptr, 1, 0),
        larder_smembers(raw, "k", 1, 0, nullptr, 1, nullptr, nullptr, nullptr),
        larder_command(raw, &nowhere, 1, nullptr), larder_command(raw, &member, 0, nullptr)}) {
    EXPECT_EQ(status, LARDER_INVALID_ARGUMENT);
  }
  EXPECT_EQ(larder_sadd(raw, "k", 1, &member, SIZE_MAX / 32, 0, nullptr), LARDER_TOO_LARGE);
  EXPECT_EQ(*client.size(), 0U);
}

TEST_F(CollectionTest, AWholeReadFitsExactlyTheSizeItAsksForAtAnyAddress) {
  ASSERT_TRUE(client.sadd("set", {"one", "", "three"}));
  const larder_bytes* members = nullptr;
  size_t len = 0;
  size_t count = 0;
  const auto read = [&](char* buffer, size_t room) {
    return larder_smembers(client.handle(), "set", 3, 0, buffer, room, &len, &members, &count);
  };
  ASSERT_EQ(read(nullptr, 0), LARDER_BUFFER_TOO_SMALL);
  const size_t needed = len;
  for (size_t offset = 0; offset < 8; ++offset) {
    std::string room(offset + needed + 1, '#');
    EXPECT_EQ(read(&room[offset], needed - 1), LARDER_BUFFER_TOO_SMALL);
    EXPECT_TRUE(len == needed && count == 0 && room.ends_with("##"));
    ASSERT_EQ(read(&room[offset], needed), LARDER_OK);
    ASSERT_EQ(count, 3U);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(members) % alignof(larder_bytes), 0U);
    EXPECT_EQ(std::string_view(static_cast<const char*>(members[2].data), members[2].len), "three");
    EXPECT_TRUE(room.starts_with(std::string(offset, '#')) && room.ends_with('#'));
  }
}

TEST_F(CollectionTest, ACommandGivesItsTypedReplyInTheClientsDatabase) {
  ASSERT_TRUE(client.post().set("k", "posted"));
  EXPECT_EQ(client.command({"GET", "k"})->bytes(), "posted");
  EXPECT_EQ(client.command({"zadd", "z", "1.5", "a", "2", "b\0"sv})->integer(), 2);
  const auto range = client.command({"zrange", "z", "0", "-1", "withscores"});
  ASSERT_EQ(range->size(), 4U);
  EXPECT_EQ((*range)[1].bytes(), "1.5");
  EXPECT_EQ((*range)[2].bytes(), "b\0"sv);
  EXPECT_EQ(client.command({"type", "z"})->type(), LARDER_REPLY_STATUS);
  const auto nothing = client.command({"lpop", "absent", "2"});
  EXPECT_TRUE(nothing && nothing->is_null());
}

TEST_F(CollectionTest, ACommandThatTakesManyTurnsGivesOneReply) {
  constexpr size_t kKeys = 30'000;
  for (size_t i = 0; i < kKeys; ++i) ASSERT_TRUE(client.post().set(std::to_string(i), ""));
  EXPECT_EQ(client.command({"keys", "*"})->size(), kKeys);
}

TEST_F(CollectionTest, ACommandsErrorIsAFailure) {
  ASSERT_TRUE(client.set("k", "v"));
  EXPECT_EQ(client.command({"lpush", "k", "x"}).code(), LARDER_WRONG_TYPE);
  const auto fails = [&](const Strings& words, std::string_view part) {
    const auto reply = client.command(words);
    EXPECT_TRUE(reply.code() == LARDER_COMMAND_FAILED && says(reply, part)) << reply.message();
  };
  fails({"nonsense"}, "ERR unknown command");
  fails({"hset", "k"}, "wrong number of arguments");
  fails({"select", "1"}, "open a client on that database");
  fails({"multi"}, "for Redis clients alone");
  fails({"subscribe", "news"}, "for Redis clients alone");
  fails({"client", "reply", "off"}, "for Redis clients alone");
  // WRONG_TYPE promises that nothing has changed.
  EXPECT_EQ(client.eval("redis.call('llen', 'k')").code(), LARDER_WRONG_TYPE);
  fails({"eval", "redis.call('incr', 'n') redis.call('llen', 'k')", "0"}, "WRONGTYPE");
}

}  // namespace
}  // namespace larder
