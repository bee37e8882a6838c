#include "tests/lua/fixture.hpp"

namespace larder::lua {
namespace {

class TimeLimit : public LuaTest {
 protected:
  TimeLimit() { limits.time_us = 200; }

  void expect_stopped(const std::string& source) {
    expect_in_reply("passed script-time-limit", source);
    EXPECT_EQ(run("return 1"), ":1");
  }

  // Gives `setup` all the time it needs, so that only `work` can be what passes the limit.
  void expect_stopped_after(const std::string& setup, const std::string& work) {
    clock.step_us = 0;
    host.answer = [this](Words, reply::Writer& out) {
      clock.step_us = 1;
      out.ok();
    };
    expect_stopped(setup + " redis.call('start') " + work);
    EXPECT_EQ(clock.step_us, 1) << setup;
  }
};

TEST_F(TimeLimit, TheErrorNamesTheSettingAndTheOutcome) {
  limits.time_us = 2000;
  EXPECT_EQ(run("while true do end"),
            "ERR the script passed script-time-limit (2ms) and was stopped, and none of its writes "
            "were applied; make it do less at a time, or raise that setting");
}

TEST_F(TimeLimit, AShortScriptReadsTheClockAboutOnce) {
  run("return 1");
  const int64_t before = clock.now_us;
  run("return 1");
  EXPECT_EQ(clock.now_us - before, 1);
}

TEST_F(TimeLimit, NothingCanCatchTheStop) {
  const std::string spin = "local function spin() while true do end end ";
  for (const char* catcher : {
           "pcall(spin)",
           "while true do pcall(spin) end",
           "xpcall(spin, spin)",
           "xpcall(error, spin)",
           "coroutine.resume(coroutine.create(spin))",
           "pcall(coroutine.wrap(function() while true do pcall(spin) end end))",
           "coroutine.wrap(function() xpcall(coroutine.wrap(spin), spin) end)()",
           "load(spin)",
           "table.sort({spin, spin, spin}, pcall)",
       }) {
    expect_stopped(spin + catcher + " redis.call('too late')");
    expect_stopped(spin + "return 1, " +
                   (std::string(catcher).starts_with("while") ? "spin()" : catcher));
  }
  EXPECT_EQ(host.calls, 0);
}

TEST_F(TimeLimit, ASlowCommandIsTheLast) {
  host.answer = [this](Words, reply::Writer& out) {
    clock.now_us += 1000;
    out.ok();
  };
  expect_stopped("redis.pcall('slow') redis.pcall('slow')");
  EXPECT_EQ(host.calls, 1);
}

TEST_F(TimeLimit, PatternsCount) {
  const std::string text = "local s = ('a'):rep(3000)";
  for (const char* work : {"s:find('a*b')", "s:match('.-b')", "s:gmatch('(a+)b')()",
                           "s:gsub('a*b', '')", "s:find('%bab')", "s:gsub('.', ('%0'):rep(100))",
                           "s:find('[' .. ('b'):rep(1000) .. ']')"}) {
    expect_stopped_after(text, work);
  }
  expect_stopped_after("local s = ('a'):rep(20000) local t = s:sub(10000) .. 'b'",
                       "s:find(t, 1, true)");
  expect_stopped("return ('a'):rep(40):find(('a?'):rep(40) .. ('a'):rep(40) .. 'b')");
}

TEST_F(TimeLimit, TableFunctionsCount) {
  // Its length is 2^22, though it has few elements.
  const std::string sparse =
      "local s = '' for i = 22, 0, -1 do s = s .. '[' .. 2^i .. ']=1,' end "
      "local t = loadstring('return {' .. s .. '}')() assert(#t == 2^22)";
  expect_stopped_after(sparse, "table.insert(t, 1, 0)");
  expect_stopped_after(sparse, "table.remove(t, 1)");
  expect_stopped("table.insert({}, -2^22, 0)");
  const std::string many = "local t = {} for i = 1, 7000 do t[i] = i * 7919 % 7001 end";
  expect_stopped_after(many, "for i = 1, 5 do table.sort(t) end");
  expect_stopped_after(many, "for i = 1, 300 do unpack(t) end");
  expect_stopped_after("local t = {} for i = 1, 7000 do t[i] = '' end",
                       "for i = 1, 300 do table.concat(t) end");
}

TEST_F(TimeLimit, InstructionsOnLongStringsCountForMore) {
  const std::string strings = "local a = ('1'):rep(2^23) local b = a .. '2' local c";
  expect_stopped_after(strings, "for i = 1, 1000 do c = a < b end");
  expect_stopped_after(strings,
                       "coroutine.wrap(function() for i = 1, 1000 do c = a < b end end)()");
  expect_stopped_after("local s = (('x'):rep(8200) .. 'y'):rep(500)", "s:upper()");
  expect_stopped_after(strings, "redis.sha1hex(a)");
}

TEST_F(TimeLimit, CompilingCounts) {
  expect_stopped_after("local s = 'return a' .. (' and a'):rep(30000)", "loadstring(s)");
  const auto script = lua.load(std::string(200'000, ' '), Interpreter::Origin::kEval, limits);
  ASSERT_FALSE(script);
  EXPECT_NE(script.error().message.find("script-time-limit"), std::string::npos);
}

TEST_F(TimeLimit, JsonAndTheReplyCount) {
  const std::string shared = "local t = {} for i = 1, 18 do t = {t, t} end";
  expect_stopped_after(shared, "cjson.encode(t)");
  expect_stopped_after(shared, "return t");
  expect_stopped_after("local s = '{' .. ('\"a\":1,'):rep(50000) .. '\"a\":1}'", "cjson.decode(s)");
}

// Lua ends the process if it is refused the stack for a coroutine's arguments.
TEST_F(TimeLimit, ItCanPassWhileACoroutineIsResumed) {
  const std::string source = "coroutine.wrap(function() end)(unpack({}, 1, 5000)) return 1";
  for (limits.time_us = 0; run(source) != ":1"; ++limits.time_us) ASSERT_LT(limits.time_us, 100);
  EXPECT_GT(limits.time_us, 0);
}

TEST_F(TimeLimit, RepeatingAnEmptyStringTakesNoTime) {
  EXPECT_EQ(run("return #string.rep('', 2^53)"), ":0");
}

class MemoryLimit : public LuaTest {
 protected:
  MemoryLimit() { limits.memory = 1 << 20; }

  void expect_stopped(const std::string& source) {
    expect_in_reply("passed script-memory-limit (1.00M)", source);
    EXPECT_EQ(run("return #('x'):rep(900000)"), ":900000");
  }
};

TEST_F(MemoryLimit, WhatAScriptKeepsCounts) {
  for (const char* source : {
           "local t = {} for i = 1, 1e5 do t[i] = {} end",
           "local s = 'x' for i = 1, 22 do s = s .. s end",
           "local t = {} for i = 1, 4 do t[i] = ('x'):rep(7e5 + i) end",
           "pcall(string.rep, 'x', 2^40) return 1",
           "xpcall(function() return ('xx'):rep(2^63) end, function() end) return 1",
           "local s = ('x'):rep(6e5) return #string.format('%s%s%s%s%s', s, s, s, s, s)",
           "return #(('x'):rep(2000):gsub('.', ('y'):rep(2000)))",
           "local t = {('x'):rep(1000)} for i = 1, 12 do t = {t, t} end cjson.encode(t)",
           "cjson.decode('[' .. ('[],'):rep(1e5) .. '1]')",
           "local t = {} for i = 1, 1e4 do t[i] = coroutine.create(function() end) end",
       }) {
    expect_stopped(source);
  }
}

TEST_F(MemoryLimit, GarbageDoesNotCount) {
  EXPECT_EQ(run("local kept = ('k'):rep(600000) "
                "for i = 1, 100 do local s = ('x'):rep(100000) .. i end "
                "for i = 1, 50000 do local t = {i} end return #kept"),
            ":600000");
}

TEST_F(MemoryLimit, AnEarlierScriptNeitherTakesNorLendsMemory) {
  limits = kAmple;
  EXPECT_EQ(run("KEYS[1] = ('x'):rep(2e7) return 1"), ":1");
  limits.memory = 1 << 20;
  expect_stopped("collectgarbage() local t = {} for i = 1, 4 do t[i] = ('x'):rep(5e5 + i) end");
}

TEST_F(MemoryLimit, TheHostsMemoryCounts) {
  host.answer = [this](Words, reply::Writer& out) {
    host.taken += 100'000;
    out.ok();
  };
  expect_stopped("local kept = ('k'):rep(500000) for i = 1, 9 do redis.pcall('set') end");
  EXPECT_EQ(host.calls, 6);
}

TEST_F(MemoryLimit, ALargeReplyIsDroppedAndTheCommandFinishes) {
  bool had_room = true;
  host.answer = [&](Words, reply::Writer& out) {
    out.array(30);
    for (int i = 0; i < 30; ++i) out.bulk(std::string(100'000, 'x'));
    had_room = out.has_room(0);
  };
  expect_stopped("redis.pcall('mget') return 1");
  EXPECT_FALSE(had_room);
}

TEST_F(MemoryLimit, ACommandLargerThanTheLimitIsNotRun) {
  expect_stopped("local s = ('x'):rep(4e5) redis.call('mset', 1, s, 2, s, 3, s)");
  EXPECT_EQ(host.calls, 0);
}

TEST_F(MemoryLimit, ItCanBeReachedAnywhere) {
  const std::string work = R"(
    local t = {} for i = 1, 1500 do t[i] = i end
    local resumed = coroutine.wrap(function(...) return select('#', ...) end)(unpack(t))
    local json = cjson.encode(cjson.decode('{"a":[1,"b"]}')):gsub('%d', '%0%0')
    return {resumed, json, loadstring('return 1')(), redis.call('x')})";
  int finished = 0;
  for (limits.memory = 1; limits.memory < 200'000; limits.memory += 1 + limits.memory / 16) {
    const std::string reply = run(work);
    if (reply.find("script-memory-limit") != std::string::npos) continue;
    EXPECT_EQ(reply, R"(*4 :1500 ${"a":[11,"b"]} :1 *1 $x)");
    ++finished;
  }
  EXPECT_GT(finished, 0);
}

}  // namespace
}  // namespace larder::lua
