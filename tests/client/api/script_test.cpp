// Client::eval() and its replies, against a real daemon.
#include <gtest/gtest.h>

#include <larder/larder.hpp>

#include "tests/client/api/fixture.hpp"

namespace larder {
namespace {

using namespace std::literals;

static_assert(!std::is_copy_constructible_v<Reply>);
static_assert(std::is_nothrow_move_constructible_v<Reply>);

class ScriptTest : public testing::Test {
 protected:
  Client open(int database = 0) { return open_client(daemon, database); }
  Reply run(std::string_view script, const Strings& keys = {}, const Strings& args = {}) {
    auto reply = client.eval(script, keys, args);
    EXPECT_TRUE(reply) << reply.message();
    return *std::move(reply);
  }

  // The longest limit, so that a busy machine stops no script.
  test::Daemon daemon{{"--script-time-limit", "20s"}};
  Client client = open();
};

TEST_F(ScriptTest, EveryTypeComesBack) {
  const Reply reply =
      run("return {-7, 'a\\0b', false, {ok = 'FINE'}, {err = 'ODD one'}, {}, {{1}, ''}, 2}");
  ASSERT_EQ(reply.type(), LARDER_REPLY_ARRAY);
  std::vector<larder_reply_type> types;
  for (size_t i = 0; i < reply.size(); ++i) types.push_back(reply[i].type());
  EXPECT_EQ(types, (std::vector{LARDER_REPLY_INTEGER, LARDER_REPLY_STRING, LARDER_REPLY_NULL,
                                LARDER_REPLY_STATUS, LARDER_REPLY_ERROR, LARDER_REPLY_ARRAY,
                                LARDER_REPLY_ARRAY, LARDER_REPLY_INTEGER}));
  EXPECT_EQ(reply[0].integer(), -7);
  EXPECT_EQ(reply[1].bytes(), "a\0b"sv);
  EXPECT_EQ(reply[3].bytes(), "FINE");
  EXPECT_EQ(reply[4].bytes(), "ODD one");
  EXPECT_EQ(reply[5].size(), 0U);
  EXPECT_EQ(reply[6][0][0].integer(), 1);
  EXPECT_EQ(reply[6][1].type(), LARDER_REPLY_STRING);
  EXPECT_EQ(reply[7].integer(), 2);
  EXPECT_TRUE(run("return nil").is_null());
}

TEST_F(ScriptTest, ValueGivesNothingThatItsTypeLacks) {
  const Reply reply = run("return {5, 'text'}");
  EXPECT_EQ(reply.integer(), 0);
  EXPECT_EQ(reply.bytes(), "");
  EXPECT_EQ(reply[0].bytes(), "");
  EXPECT_EQ(reply[1].integer(), 0);
  EXPECT_EQ(reply[1].size(), 0U);
  EXPECT_TRUE(reply[1][0].is_null());
  EXPECT_TRUE(reply[2][0].is_null());
}

TEST_F(ScriptTest, KeysAndArgumentsAreBinaryAndTheDatabaseIsTheHandles) {
  client = open(3);
  const std::vector<std::string> args = {"\0\r\n\xff"s, ""};
  const Reply reply =
      run("redis.call('set', KEYS[1], ARGV[1]) return {#KEYS, #ARGV}", {"k\0ey"sv}, args);
  EXPECT_EQ(reply[0].integer(), 1);
  EXPECT_EQ(reply[1].integer(), 2);
  EXPECT_EQ(*client.get("k\0ey"sv), args[0]);
  EXPECT_TRUE(open(0).exists("k\0ey"sv).miss());
}

TEST_F(ScriptTest, SelectLastsOnlyAsLongAsItsScript) {
  run("redis.call('select', 2) redis.call('set', 'k', 'two')");
  run("redis.call('set', 'k', 'zero')");
  EXPECT_EQ(*client.get("k"), "zero");
  EXPECT_EQ(*open(2).get("k"), "two");
}

TEST_F(ScriptTest, ReplyOutlivesItsClientAndMoves) {
  Reply first = run("return {'one'}");
  const ReplyView element = first[0];
  Reply second = run("return 2");
  client = {};
  second = std::move(first);
  EXPECT_EQ(element.bytes(), "one");
  EXPECT_EQ(second[0].bytes(), "one");
}

TEST_F(ScriptTest, LongArgumentsAndLongReplies) {
  std::string value(5'000'000, '\0');
  for (size_t i = 0; i < value.size(); ++i) value[i] = static_cast<char>(i % 251);
  const Reply echoed = run("return {ARGV[1], 1, ARGV[2]}", {}, {value, "end"});
  EXPECT_TRUE(echoed[0].bytes() == value);
  EXPECT_EQ(echoed[2].bytes(), "end");

  std::vector<std::string> many(50'000);
  for (size_t i = 0; i < many.size(); ++i) many[i] = std::to_string(i);
  const Reply listed = run("return KEYS", many);
  ASSERT_EQ(listed.size(), many.size());
  for (size_t i = 0; i < many.size(); ++i) ASSERT_EQ(listed[i].bytes(), many[i]);
}

TEST_F(ScriptTest, ArraysNestDeeply) {
  const Reply reply = run("local t = 'core' for i = 1, 1500 do t = {t, i} end return t");
  ReplyView level = reply;
  for (int depth = 1500; depth > 0; --depth, level = level[0]) ASSERT_EQ(level[1].integer(), depth);
  EXPECT_EQ(level.bytes(), "core");
}

TEST_F(ScriptTest, ErrorIsAFailureWithItsText) {
  const auto refused = client.eval("return redis.error_reply('LIMIT of 3 reached')");
  EXPECT_EQ(refused.code(), LARDER_COMMAND_FAILED);
  EXPECT_STREQ(refused.message(), "LIMIT of 3 reached");
  EXPECT_TRUE(refused->is_null());
  EXPECT_TRUE(std::string_view(client.eval("return (").message()).starts_with("ERR "));
  EXPECT_EQ(client.eval("return {err = 'LONG ' .. string.rep('x', 100000)}").message(),
            "LONG " + std::string(506, 'x'));
  EXPECT_EQ(run("return 1").integer(), 1);
}

TEST_F(ScriptTest, RaisingKeepsEarlierWritesAndALimitKeepsNone) {
  EXPECT_EQ(client.eval("redis.call('set', 'raised', 1) error('no')").code(),
            LARDER_COMMAND_FAILED);
  EXPECT_TRUE(client.exists("raised"));
  ASSERT_TRUE(client.config_set("script-time-limit", "20ms"));
  EXPECT_EQ(client.eval("redis.call('set', 'stopped', 1) while true do end").code(),
            LARDER_COMMAND_FAILED);
  EXPECT_TRUE(client.exists("stopped").miss());
}

TEST_F(ScriptTest, FullCacheIsOutOfMemory) {
  const auto refused =
      client.eval("return redis.call('set', 'k', ARGV[1])", {}, {std::string(17 << 20, 'v')});
  EXPECT_EQ(refused.code(), LARDER_OUT_OF_MEMORY);
  EXPECT_TRUE(std::string_view(refused.message()).starts_with("OOM ")) << refused.message();
  // A caller would send it again after UNAVAILABLE, and so count twice.
  EXPECT_EQ(client.eval("redis.call('incr', 'n') return {err = 'MISCONF x'}").code(),
            LARDER_COMMAND_FAILED);
  EXPECT_EQ(client.eval("return {err = 'MISCONF x'}").code(), LARDER_UNAVAILABLE);
}

TEST_F(ScriptTest, InputsPastTheirLimitsAreNotSent) {
  constexpr std::string_view kScript = "redis.call('set', 'ran', 1)";
  const std::string huge(LARDER_MAX_VALUE_SIZE + 1, ' ');
  const std::string_view longest = std::string_view(huge).substr(1);
  EXPECT_EQ(client.eval(huge).code(), LARDER_TOO_LARGE);
  EXPECT_EQ(client.eval(kScript, {longest.substr(0, LARDER_MAX_KEY_SIZE + 1)}).code(),
            LARDER_TOO_LARGE);
  EXPECT_EQ(client.eval(kScript, {}, {huge}).code(), LARDER_TOO_LARGE);
  EXPECT_EQ(client.eval(kScript, {}, {longest, longest}).code(), LARDER_TOO_LARGE);
  const std::vector<std::string_view> most(1'048'573);
  EXPECT_EQ(client.eval(kScript, {"k"}, most).code(), LARDER_TOO_LARGE);
  EXPECT_TRUE(client.exists("ran").miss());
  EXPECT_EQ(run("return #ARGV", {}, most).integer(), 1'048'573);
}

}  // namespace
}  // namespace larder
