#include "config/config.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "config/command_line.hpp"
#include "config/setting_table.hpp"
#include "tests/config/fixture.hpp"

namespace larder::config {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;

std::string project_file(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(LARDER_SOURCE_DIR "/" + name).rdbuf();
  return text.str();
}

TEST_F(ConfigTest, TheShippedFileOnlySelectsLru) {
  Settings expected = settings("");
  EXPECT_EQ(expected.maxmemory_policy, Policy::kNoEviction);
  expected.maxmemory_policy = Policy::kAllKeysLru;
  EXPECT_EQ(settings(project_file("config/larder.toml")), expected);
}

TEST_F(ConfigTest, EverySettingIsDocumented) {
  const std::string manual = project_file("docs/configuration.md");
  for (const Setting& setting : all_settings()) {
    EXPECT_TRUE(contains(manual, "| `" + std::string(setting.name) + "` |")) << setting.name;
  }
}

TEST_F(ConfigTest, WhatIsDescribedLoadsBack) {
  const Settings original =
      settings("maxmemory = '1.5gb'\nsocket-mode = 660\nkeep-segment = false");
  EXPECT_EQ(settings("", describe(original)), original);
}

TEST_F(ConfigTest, SpellingAndLineEndsDoNotMatter) {
  const Settings clean = settings("maxmemory = 1073741824\nmaxmemory-policy = 'volatile-lfu'\n");
  EXPECT_EQ(clean.maxmemory, 1024 * kMiB);
  EXPECT_EQ(settings("\xef\xbb\xbfMaxMemory = '1 GiB'\r\nMAXMEMORY_POLICY = 'Volatile_LFU'\r\n"),
            clean);
}

TEST_F(ConfigTest, TomlNumbersKeepTheirMeaning) {
  for (const std::string mode : {"660", "'0660'", "0o660", "0b110110000"}) {
    EXPECT_EQ(settings("socket-mode = " + mode).socket_mode, 0660U) << mode;
  }
  EXPECT_EQ(settings("maxmemory = 1e9").maxmemory, 1000000000U);
  EXPECT_EQ(settings("maxmemory = 0x20_0000").maxmemory, 2 * kMiB);
  EXPECT_EQ(settings("maxmemory = 0").maxmemory, 0U);
  EXPECT_EQ(settings("hz = 0").hz, 1);
  EXPECT_EQ(settings("hz = 9000").hz, 500);
}

TEST_F(ConfigTest, AMistakeGivesFileLineCauseAndRemedy) {
  const std::pair<std::string, std::string> cases[] = {
      {"maxmemroy = '1gb'", "unknown setting \"maxmemroy\"; the nearest is maxmemory "},
      {"policy = 'allkeys-lru'", "the nearest is maxmemory-policy "},
      {"maxmemory-policy = 'allkey-lfu'", "the nearest is allkeys-lfu"},
      {"maxmemory 1gb", "write it as: maxmemory = \"1gb\""},
      {"maxmemory = 1gb # plenty", "write it as: maxmemory = \"1gb\""},
      {"MaxMemory: 512 MiB\r", "write it as: maxmemory = \"512 MiB\""},
      {"maxmemory-samples 10", "write it as: maxmemory-samples = 10"},
      {"keep-segment = no", "write it as: keep-segment = \"no\""},
      {"socket-mode = 0660", "write it as: socket-mode = \"0660\""},
      {"dir \"/a b\"", "write it as: dir = \"/a b\""},
      {"maxmemroy 1gb", "the nearest is maxmemory "},
      {"# old line ends\rhz = 5", "not CR alone"},
      {"hz =\u00a05", "no-break space"},
      {"; comment", "a comment starts with #"},
      {"maxmemory = 512", "too small"},
      {"maxmemory = '61gb'", "too large"},
      {"maxmemory = ['1gb']", "takes one string"},
      {"maxmemory-samples = 1025", "from 1 to 1024"},
      {"active-expire-effort = 0", "from 1 to 10"},
      {"hz = -1", "not a whole number"},
      {"hz = 2.5", "not a whole number"},
      {"databases = 32", "always 16"},
      {"LogLevel = 'debug'", "loglevel is already set on line 1"},
      {"loglevel = 'debug'", "cannot redefine"},
      {"[larder]\nhz = 5", "top-level keys"},
      {"dir = ''", "is empty"},
      {"dir = '$HOME/x'", "names a variable"},
      {R"(dir = "/a\u0000b")", "NUL"},
      {R"("\u001b[2J" = 1)", R"("\x1b[2J")"},
      {"socket = '/" + std::string(107, 'a') + "'", "108 bytes in full, and Linux allows 107"}};
  for (const auto& [line, expected] : cases) {
    const auto config = load("loglevel = 'notice'\n\n" + line + "\n");
    ASSERT_FALSE(config) << line;
    EXPECT_TRUE(config.error().message.starts_with(file_ + ":3: ")) << config.error().message;
    EXPECT_PRED2(contains, config.error().message, expected);
  }
}

TEST_F(ConfigTest, AnUnreadableFileIsNamed) {
  EXPECT_PRED2(contains, Config::load(file_, {}).error().message, "No such file");
  EXPECT_PRED2(contains, Config::load(folder_, {}).error().message, "not a regular file");
  EXPECT_PRED2(contains, load(std::string(kMaxFileSize + 1, '#')).error().message, "larger than");
  EXPECT_PRED2(contains, load(std::string("\xff\xfeh\0z\0", 6)).error().message, "UTF-8");
}

TEST_F(ConfigTest, DefaultPathsFollowTheSocket) {
  const Settings usual = settings("");
  EXPECT_EQ(usual.socket, "/run/user/7/larder/larder.sock");
  EXPECT_EQ(usual.dir, "/home/user/.local/state/larder");
  EXPECT_EQ(settings("socket = '/run/user/7/./larder//larder.sock'"), usual);

  setenv("XDG_STATE_HOME", "/state", 1);
  const Settings system = settings("socket = '/run/larder/larder.sock'");
  EXPECT_EQ(system.segment, "/dev/shm/larder-446e65400cd2ca44");
  EXPECT_EQ(system.dir, "/state/larder/446e65400cd2ca44");
  EXPECT_NE(system.segment, usual.segment);
}

TEST_F(ConfigTest, WithoutAHomeDirMustBeSet) {
  unsetenv("HOME");
  EXPECT_PRED2(contains, load("").error().message, "set dir");
  EXPECT_EQ(settings("dir = '/data/'").dir, "/data");
}

TEST_F(ConfigTest, ARelativePathStartsWhereItWasWritten) {
  EXPECT_EQ(settings("dir = 'data'").dir, folder_ + "/data");
  EXPECT_EQ(settings("dir = '~/data'").dir, "/home/user/data");
  EXPECT_EQ(settings("", {{"dir", "data"}}).dir, std::filesystem::current_path() / "data");
}

TEST_F(ConfigTest, ConfigSetRefusesWhatIsFixedOrWrong) {
  const Config config = *load("");
  EXPECT_EQ(config.with("MAXMEMORY", "2mb")->settings().maxmemory, 2 * kMiB);
  EXPECT_PRED2(contains, config.with("dir", "/x").error().message, "fixed at start");
  EXPECT_PRED2(contains, config.with("maxmemory", "lots").error().message, "not a size");
}

TEST_F(ConfigTest, ConfigSetLastsUntilItsKeyChangesInTheFile) {
  Config config = *load("maxmemory = '1gb'")->with("maxmemory", "2mb")->with("hz", "50");

  config = *reload(config, "MAXMEMORY = '1024 MiB'\nmaxclients = 3");
  EXPECT_EQ(config.settings().maxmemory, 2 * kMiB);
  EXPECT_EQ(config.settings().hz, 50);
  EXPECT_EQ(config.settings().maxclients, 3);

  // A key that appears has changed, even to the default; one that goes returns to the default.
  config = *reload(config, "hz = 10");
  EXPECT_EQ(config.settings(), settings(""));
  EXPECT_TRUE(warnings_.empty());
}

TEST_F(ConfigTest, AReloadWarnsOfWhatItCannotApply) {
  const Config before = *load("hz = 20\ndir = '/a'", {{"hz", "30"}});
  EXPECT_EQ(before.settings().hz, 30);

  const Config after = *reload(before, "hz = 40\ndir = '/b'");
  EXPECT_EQ(after.settings(), before.settings());
  ASSERT_EQ(warnings_.size(), 2U);
  EXPECT_PRED2(contains, warnings_[0], "dir changed in the file; restart");
  EXPECT_PRED2(contains, warnings_[1], "--hz wins");

  EXPECT_TRUE(reload(after, "hz = 40\ndir = '/a'"));
  EXPECT_TRUE(warnings_.empty());
  EXPECT_FALSE(reload(after, "hz = 'fast'"));
}

TEST(CommandLineTest, TakesEverySpellingAndTheLastValue) {
  const auto line = std::get<CommandLine>(parse(
      {"--hz", "5", "--MaxMemory_Policy=allkeys-lru", "--config", "f", "--check", "--hz", "-1"}));
  EXPECT_EQ(line.file, "f");
  EXPECT_TRUE(line.check);
  EXPECT_EQ(line.flags, (Assignments{{"maxmemory-policy", "allkeys-lru"}, {"hz", "-1"}}));
}

TEST(CommandLineTest, AMistakeIsExplained) {
  const std::pair<const char*, const char*> cases[] = {{"--maxmemroy", "the nearest is maxmemory "},
                                                       {"larder.toml", "--config FILE"},
                                                       {"--hz", "--hz"}};
  for (const auto& [argument, expected] : cases) {
    testing::internal::CaptureStderr();
    EXPECT_EQ(std::get<int>(parse({argument})), 2);
    EXPECT_PRED2(contains, testing::internal::GetCapturedStderr(), expected);
  }
}

}  // namespace
}  // namespace larder::config
