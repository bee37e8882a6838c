#include "daemon/lua/script_cache.hpp"
#include "tests/lua/fixture.hpp"

namespace larder::lua {
namespace {

class Cache : public LuaTest {
 protected:
  using enum Interpreter::Origin;

  std::string add(const std::string& source, Interpreter::Origin origin) {
    return (*lua.load(source, origin, kAmple))->sha;
  }
  void fill(Interpreter::Origin origin, size_t count) {
    while (count-- > 0) add("return " + std::to_string(++filled_), origin);
  }

 private:
  int filled_ = 1;
};

TEST_F(Cache, FindsAScriptByItsDigestUntilItIsFlushed) {
  EXPECT_EQ(add("return 1", kEval), "e0e1f9fabfc9d4800c877a703b823ac0578ff8db");
  EXPECT_NE(lua.find("E0E1F9FABFC9D4800C877A703B823AC0578FF8DB"), nullptr);
  EXPECT_EQ(lua.find("e0e1"), nullptr);
  add("return 1", kLoad);
  EXPECT_EQ(lua.statistics().scripts, 1);
  lua.flush();
  EXPECT_EQ(lua.find("e0e1f9fabfc9d4800c877a703b823ac0578ff8db"), nullptr);
  EXPECT_EQ(lua.statistics().memory, 0);
  EXPECT_EQ(run("return 1"), ":1");
}

TEST_F(Cache, ForgetsTheLeastRecentlyUsedOfEvalFirst) {
  const std::string loaded = add("return 'loaded'", kLoad);
  const std::string loaded_later = add("return 'later'", kEval);
  add("return 'later'", kLoad);
  const std::string used = add("return 'used'", kEval);
  const std::string unused = add("return 'unused'", kEval);
  fill(kEval, ScriptCache::kMaxScripts - 4);
  lua.find(used);
  fill(kEval, 1);
  EXPECT_EQ(lua.find(unused), nullptr);
  for (const std::string& kept : {loaded, loaded_later, used}) EXPECT_NE(lua.find(kept), nullptr);
  EXPECT_EQ(lua.statistics().evicted, 1);

  fill(kLoad, ScriptCache::kMaxScripts - 1);
  EXPECT_EQ(lua.find(loaded), nullptr);
  EXPECT_NE(lua.find(loaded_later), nullptr);
  EXPECT_EQ(lua.statistics().scripts, ScriptCache::kMaxScripts);
  EXPECT_EQ(run("return 'room is made'"), "$room is made");
}

TEST_F(Cache, IsBoundedInBytes) {
  for (char letter = 'a'; letter < 'j'; ++letter) {
    add("return '" + std::string(4 << 20, letter) + "'", kLoad);
  }
  EXPECT_EQ(lua.statistics().scripts, 7);
  EXPECT_LE(lua.statistics().memory, ScriptCache::kMaxMemory);
  expect_in_reply("larger than 16 MiB", std::string((16 << 20) + 1, ' '));
}

TEST_F(Cache, KeepsNoScriptThatDoesNotCompile) {
  EXPECT_EQ(run("return +"),
            "ERR Error compiling script (new function): user_script:1: unexpected symbol near '+'");
  EXPECT_EQ(run("#!lua flags=x\nreturn 1"), "ERR Unexpected flag in script shebang: x");
  EXPECT_EQ(lua.statistics().scripts, 0);
}

TEST_F(Cache, RemembersTheFlagOfTheFirstLine) {
  EXPECT_TRUE(lua.find(add("#!lua flags=allow-oom,no-writes\nreturn 1", kEval))->no_writes);
  EXPECT_FALSE(lua.find(add("#!lua flags=allow-oom\nreturn 1", kEval))->no_writes);
}

}  // namespace
}  // namespace larder::lua
