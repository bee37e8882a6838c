#include <algorithm>

#include "base/log.hpp"
#include "tests/lua/fixture.hpp"

namespace larder::lua {
namespace {

using Conversion = LuaTest;

TEST_F(Conversion, KeysArgumentsAndNumbersReachTheHost) {
  EXPECT_EQ(run("return redis.call(KEYS[1], ARGV[2], 1e15, 1767225600123, -0.5, 0.1, 1e17)", {"k"},
                {"a", "b"}),
            "*7 $k $b $1000000000000000 $1767225600123 $-0.5 $0.10000000000000001 $1e+17");
  EXPECT_EQ(run("return #KEYS + #ARGV"), ":0");
}

TEST_F(Conversion, Resp3TypesPassThroughOnlyAfterSetresp) {
  host.answer = [](Words, reply::Writer& out) {
    out.array(7);
    out.map(1);
    out.bulk("k");
    out.integer(1);
    out.set(1);
    out.bulk("m");
    out.real("1.5");
    out.boolean(false);
    out.big_number("12");
    out.verbatim("words", "mkd");
    out.null();
  };
  EXPECT_EQ(run("redis.setresp(3) return redis.call('x')"),
            "*6 %1 $k :1 ~1 $m ,1.5 #f (12 =mkd:words");
  EXPECT_EQ(run("return redis.call('x')"), "*7 *2 $k :1 *1 $m $1.5 :0 $12 $words _");
}

TEST_F(Conversion, AnErrorOfTheHostIsNotCountedAgain) {
  host.answer = [](Words, reply::Writer& out) { out.error("OOM no room"); };
  expect_in_reply("-OOM no room script: ", "redis.call('x')");
  EXPECT_EQ(run("return redis.pcall('x')"), "-OOM no room");
  EXPECT_EQ(errors_to_count, 0);
  expect_in_reply("-ERR user_script:1: mine script: ", "redis.pcall('x') error('mine')");
  EXPECT_EQ(run("return redis.error_reply('MY own')"), "-MY own");
  EXPECT_EQ(errors_to_count, 2);
}

TEST_F(Conversion, StatusesAndErrorsStayOnOneLine) {
  EXPECT_EQ(run(R"(return {{ok = 'a\r\nb'}, {err = 'c\nd'}, {big_number = '1\n2'}})"),
            "*3 +a  b -c d (1 2");
  expect_in_reply("-ERR a b script: ", R"(error('a\nb', 0))");
  expect_in_reply("near '[[a b]]'", "return 1 [[a\nb]]");
}

TEST_F(Conversion, AnyValueCanBeRaised) {
  expect_in_reply("-ERR unknown error script: ", "error({})");
  expect_in_reply("-ERR unknown error script: ", "error(_G)");
  expect_in_reply("-ERR function: ", "error(type)");
  expect_in_reply("stack overflow", "local function f() return 1 + f() end f()");
}

TEST_F(Conversion, ATableThatContainsItselfEndsInAnError) {
  expect_in_reply("*1 *1 -ERR reached lua stack limit", "local t = {} t[1] = t return t");
  expect_in_reply("-ERR reached lua stack limit", "local t = {} t.map = {k = t} return t");
}

TEST_F(Conversion, WritingEndsWhenTheReplyIsFull) {
  reply_room = 1000;
  EXPECT_LT(run("local t = {} for i = 1, 16 do t = {t, t} end return t").size(), 1100);
  EXPECT_LT(run("local t = {} for i = 1, 16 do t = {map = {t, t}} end return t").size(), 1100);
}

TEST_F(Conversion, AWeakMapThatShrinksWhileItIsWrittenStaysWellFormed) {
  // Each status is copied, and that makes the collector run.
  expect_in_reply("_ _", R"(
    local weak, kept, long = setmetatable({}, {__mode = 'v'}), {}, ('x\n'):rep(20000)
    for i = 1, 50 do kept[i] = {ok = long} weak[i] = kept[i] end
    return {map = weak})");
}

TEST_F(Conversion, TheLogIsEscapedAndBounded) {
  log::start();
  testing::internal::CaptureStderr();
  run(R"(for i = 1, 500 do redis.log(redis.LOG_WARNING, 'a\nb', i, ('x'):rep(5000)) end)");
  clock.now_us += 1'000'000;
  run("redis.log(redis.LOG_WARNING, 'later')");
  const std::string logged = testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::count(logged.begin(), logged.end(), '\n'), 102);
  EXPECT_LT(logged.size(), 102 * 1200);
  EXPECT_NE(logged.find(R"("a\nb 100 xxx)"), std::string::npos) << logged.substr(0, 100);
  EXPECT_NE(logged.find("later"), std::string::npos);
}

}  // namespace
}  // namespace larder::lua
