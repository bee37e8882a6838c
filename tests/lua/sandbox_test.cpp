#include "tests/lua/fixture.hpp"

namespace larder::lua {
namespace {

using Sandbox = LuaTest;

TEST_F(Sandbox, HasExactlyTheseGlobals) {
  EXPECT_EQ(
      run("local t = {} for name in pairs(_G) do t[#t + 1] = name end "
          "table.sort(t) return table.concat(t, ' ')"),
      "$ARGV KEYS _G _VERSION assert bit cjson collectgarbage coroutine error gcinfo "
      "getmetatable ipairs load loadstring math next pairs pcall rawequal rawget rawset redis "
      "select server setmetatable string table tonumber tostring type unpack xpcall");
  expect_in_reply("nonexistent global variable 'os'", "return os");
  expect_in_reply("do not have the library 'cmsgpack'", "return cmsgpack.pack(1)");
  expect_in_reply("do not have the library 'struct'", "return struct.pack('b', 1)");
}

TEST_F(Sandbox, NoTableThatAScriptCanReachIsWritable) {
  EXPECT_EQ(run(R"(
    local seen, count = {[KEYS] = true, [ARGV] = true}, 0
    local function visit(t)
      if type(t) ~= 'table' or seen[t] then return end
      seen[t], count = true, count + 1
      assert(not pcall(function() t.new = 1 end))
      assert(not pcall(function() t[next(t)] = 1 end))
      assert(not pcall(rawset, t, 'new', 1))
      assert(not pcall(setmetatable, t, {}))
      assert(not pcall(table.insert, t, 1))
      visit(getmetatable(t))
      visit(select(2, pairs(t)))
      visit(select(2, ipairs(t)))
      for name, value in pairs(t) do visit(value) visit(rawget(t, name)) end
    end
    visit(_G)
    visit(getmetatable(''))
    return count)"),
            ":9");
  for (const char* source : {"x = 1", "type = nil", "loadstring('x = 1')()",
                             "coroutine.wrap(function() loadstring('x = 1')() end)()"}) {
    expect_in_reply("Attempt to modify a readonly table", source);
  }
}

TEST_F(Sandbox, BytecodeIsNeitherMadeNorLoaded) {
  EXPECT_EQ(run("return {type(string.dump), type(('').dump)}"), "*2 $nil $nil");
  expect_in_reply("unexpected symbol near 'char(27)'", "\033LuaQ");
  expect_in_reply("unexpected symbol", R"(return select(2, loadstring('\27LuaQ')))");
  expect_in_reply("unexpected symbol", R"(return select(2, load(('\27LuaQ'):gmatch('.'))))");
}

TEST_F(Sandbox, WhatAScriptSetsEndsWithIt) {
  const std::string probe =
      "return {cjson.encode(1 / 3), false, getmetatable(KEYS) == nil, #ARGV, "
      "collectgarbage('setpause', 200)}";
  const std::string before = run(probe);
  EXPECT_EQ(run("cjson.encode_number_precision(2) redis.setresp(3) setmetatable(KEYS, {}) "
                "ARGV[1] = 1 collectgarbage('setpause', 999) return cjson.encode(1 / 3)"),
            "$0.33");
  EXPECT_EQ(run(probe), before);
}

TEST_F(Sandbox, ASeedHoldsForOneScript) {
  const auto after_seeding = [&] {
    EXPECT_EQ(run("math.randomseed(5) return math.random(1000000)"), ":524840");
    return run("return math.random(1000000)");
  };
  EXPECT_NE(after_seeding(), after_seeding());
}

TEST_F(Sandbox, ArgumentsThatCrashLuasOwnLibrariesAreHarmless) {
  expect_in_reply("too many results to unpack", "unpack({}, -2^31, 2^31 - 1)");
  expect_in_reply("too many results to unpack", "unpack({}, 0, 2^31 - 1)");
  EXPECT_EQ(run("return {bit.tohex(255, -2^31), bit.tohex(255, 2^31), bit.tohex(255, '2')}"),
            "*3 $000000FF $000000FF $ff");
  expect_in_reply("pattern too complex", "return ('a'):rep(3e5):find(('a?'):rep(3e5))");
  expect_in_reply("too many nested", "cjson.decode_max_depth(1e9) cjson.decode(('['):rep(1e6))");
  expect_in_reply("excessive nesting",
                  "cjson.encode_max_depth(1e9) local t = {} t[1] = t cjson.encode(t)");
  expect_in_reply("C stack overflow", "local function f() ('a'):gsub('a', f) end f()");
  expect_in_reply("C stack overflow", "local function f() coroutine.wrap(f)() end f()");
}

TEST_F(Sandbox, TheNameOfAChunkSurvivesCollectionsWhileItIsCompiled) {
  EXPECT_EQ(run(R"(
    local names = {} for i = 1, 20000 do names[i] = 'n' .. i .. '=1' end
    local source = 'return {' .. table.concat(names, ',') .. '} +'
    names = nil
    collectgarbage()
    return select(2, loadstring(source, '=' .. 'name\0rest')))"),
            "$name:1: unexpected symbol near '<eof>'");
}

}  // namespace
}  // namespace larder::lua
