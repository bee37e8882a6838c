// Passwords in the file, in flags, in CONFIG SET and in files of their own. The ones that must not
// show in a message hold a Q or a 7.
#include "config/password.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>

#include "config/command_line.hpp"
#include "tests/config/fixture.hpp"
#include "tests/config/logged.hpp"

namespace larder::config {
namespace {

class PasswordTest : public ConfigTest {
 protected:
  static constexpr const char* kUpstream = "[[upstream]]\ndatabase = 1\n";

  static std::string as_upstream_password(const std::string& toml) {
    return std::string(kUpstream) + "url = 'redis://cache'\npassword = " + toml;
  }

  static std::string as_upstream_url(const std::string& password, char quote = '\'') {
    return std::string(kUpstream) + "url = " + quote + "redis://:" + password + "@cache" + quote;
  }

  // The result of giving `password` in each of the five ways that it can be typed.
  std::vector<Result<Config>> given_every_way(const std::string& password) {
    return {load("requirepass = '" + password + "'"), load("", {{"requirepass", password}}),
            load("")->with("requirepass", password),
            load(as_upstream_password("'" + password + "'")), load(as_upstream_url(password))};
  }

  static std::string password_of(const Result<Config>& config) {
    if (!config) return "refused: " + config.error().message;
    const Settings& all = config->settings();
    return all.upstreams.empty() ? all.requirepass : all.upstreams[0].password;
  }

  void expect_refusal(const Result<Config>& config, const std::string& expected) {
    ASSERT_FALSE(config) << "accepted as " << password_of(config);
    std::string message = config.error().message;
    EXPECT_PRED2(contains, message, expected);
    if (contains(message, folder_)) message.erase(message.find(folder_), folder_.size());
    EXPECT_EQ(message.find_first_of("Q7"), std::string::npos) << message;
  }

  void write_password(const std::string& content) { std::ofstream(folder_ + "/pw") << content; }
};

TEST_F(PasswordTest, WhatTomlLeavesAloneIsUsedAsTyped) {
  const std::pair<std::string, std::string> cases[] = {{"123456", "123456"},
                                                       {"-5 # why", "-5"},
                                                       {"1.5\r\n", "1.5"},
                                                       {"true", "true"},
                                                       {"' MiXed\t'", " MiXed\t"},
                                                       {R"('a\tb\\')", R"(a\tb\\)"},
                                                       {"\"it's é\"#", "it's é"},
                                                       {"'''a'\"b'''", "a'\"b"},
                                                       {"\"\"\"a\"\"\"", "a"},
                                                       {"'0x10'", "0x10"},
                                                       {"''", ""}};
  for (const auto& [toml, password] : cases) {
    EXPECT_EQ(password_of(load("\xef\xbb\xbfrequirepass = " + toml)), password);
    EXPECT_EQ(password_of(load("# é\r\n\r\n\tRequirePass=" + toml)), password);
  }
  EXPECT_EQ(password_of(load("upstream = [{user = 'é€😀', password = \"p\", database = 1, "
                             "url = 'redis://cache'}]")),
            "p");
}

TEST_F(PasswordTest, WhatTomlWouldRewriteIsRefused) {
  for (const std::string toml : {"0x77", "0o077", "0b11", "7_777", "7e3", "+77", "7.70", "7.0",
                                 "-0", "77#Q", "1977-07-07", "07:07:07", "['Q']"}) {
    expect_refusal(load("requirepass = " + toml), ":1: requirepass would not be read as typed");
  }
  for (const std::string toml : {"007", "Q7", "True", R"("Q\7")"}) {
    expect_refusal(load("requirepass = " + toml), "write it as: requirepass = 'VALUE'");
  }
  for (const std::string text : {R"(Q\t7)", R"(Q\\7)", R"(Q\"7)", R"(Q\u0077)", R"(Q\\)"}) {
    expect_refusal(load("requirepass = \"" + text + '"'), "in single quotes");
    expect_refusal(load(as_upstream_password('"' + text + '"')), "in single quotes");
    expect_refusal(load(as_upstream_url(text, '"')), "in single quotes");
  }
  expect_refusal(load("requirepass = '''\nQ7\n'''"), "on one line");
}

TEST_F(PasswordTest, AVariableIsRefused) {
  for (const std::string variable :
       {"${Q7}", "${q7}", "$Q7", "$Q_7", "${Q:-7}", "$(Q7)", "$(cat Q)"}) {
    for (const Result<Config>& config : given_every_way(variable)) {
      expect_refusal(config, "names a variable, and Larder expands none; write the password");
    }
  }
}

TEST_F(PasswordTest, WhatMayHoldAVariableIsUsedWithAWarning) {
  for (const std::string password : {"$q7", "$Qecret", "a${Q7}", "${Q}${Q}", "a-$q7", "a$Q7"}) {
    const std::string log = logged([&] {
      for (const auto& config : given_every_way(password)) EXPECT_EQ(password_of(config), password);
    });
    EXPECT_EQ(std::ranges::count(log, '\n'), 5) << password << log;
    EXPECT_PRED2(contains, log, "warning: requirepass may name a variable");
    EXPECT_FALSE(contains(log, password)) << log;
  }
}

TEST_F(PasswordTest, ADollarSignAloneIsNoVariable) {
  for (const std::string password : {"$", "pa$$word", "a$b", "cash$", "$2b$12$34", "${", "${}"}) {
    const std::string log = logged([&] {
      for (const auto& config : given_every_way(password)) EXPECT_EQ(password_of(config), password);
    });
    EXPECT_EQ(log, "") << password;
  }
}

TEST_F(PasswordTest, AFileMayHoldWhatLooksLikeAVariable) {
  write_password("${NAME}\n");
  EXPECT_EQ(logged([&] { EXPECT_EQ(password_of(load("requirepass-file = 'pw'")), "${NAME}"); }),
            "");
  EXPECT_EQ(password_of(load(kUpstream + std::string("url = 'redis://a'\npassword-file = 'pw'"))),
            "${NAME}");
  EXPECT_EQ(password_of(load(as_upstream_url("%24{NAME}"))), "${NAME}");
}

TEST_F(PasswordTest, APasswordMustFitInAuth) {
  const std::string longest(kMaxPasswordSize, 'Q');
  for (const auto& config : given_every_way(longest)) EXPECT_EQ(password_of(config), longest);
  for (const auto& config : given_every_way(longest + 'Q')) expect_refusal(config, "16384 bytes");
  write_password(longest + "\r\n");
  EXPECT_EQ(password_of(load("requirepass-file = 'pw'")), longest);
  write_password(longest + 'Q');
  expect_refusal(load("requirepass-file = 'pw'"), "16384 bytes");
}

TEST_F(PasswordTest, RequirepassFileMayEndInAnyWay) {
  for (const std::string end : {"", "\n", "\r\n", "\r", "\n\n", "\r\n \r\n"}) {
    write_password("a \\t\"é#" + end);
    EXPECT_EQ(password_of(load("requirepass-file = 'pw'\nbind = '*'")), "a \\t\"é#");
  }
}

TEST_F(PasswordTest, ABadRequirepassFileNeverMeansNoPassword) {
  expect_refusal(load("requirepass-file = 'pw'"), "cannot use the requirepass-file \"");
  const std::pair<std::string, std::string> cases[] = {
      {"", "it is empty"}, {"\n", "it is empty"}, {"Q\n7", "several lines"}, {"Q7 \n", "a space"}};
  for (const auto& [content, expected] : cases) {
    write_password(content);
    expect_refusal(load("requirepass-file = 'pw'"), expected);
  }
}

TEST_F(PasswordTest, RequirepassAndItsFileExcludeEachOther) {
  write_password("Q7");
  expect_refusal(load("requirepass-file = 'pw'\nrequirepass = 'Q'"), "both set");
  expect_refusal(load("requirepass-file = 'pw'", {{"requirepass", "Q"}}), "both set");
  expect_refusal(load("requirepass = 'Q'", {{"requirepass-file", folder_ + "/pw"}}), "both set");
  EXPECT_EQ(password_of(load("requirepass-file = 'pw'\nrequirepass = ''")), "Q7");
  expect_refusal(load("")->with("requirepass-file", folder_ + "/pw"), "cannot be set by a client");
}

TEST_F(PasswordTest, AReloadReadsRequirepassFileAgain) {
  const std::string with_file = "requirepass-file = 'pw'";
  write_password("first");
  Config config = *reload(*load("requirepass = 'typed'"), with_file);
  EXPECT_EQ(password_of(config), "first");

  config = *reload(*config.with("requirepass", "by hand"), with_file);
  EXPECT_EQ(password_of(config), "by hand");
  write_password("second");
  config = *reload(config, with_file);
  EXPECT_EQ(password_of(config), "second");
  EXPECT_TRUE(warnings_.empty());

  write_password("");
  expect_refusal(reload(config, with_file), "it is empty");
  EXPECT_EQ(password_of(reload(config, "requirepass = 'typed'")), "typed");
  EXPECT_EQ(reload(config, "")->settings(), settings(""));
}

TEST_F(PasswordTest, AReloadReadsRequirepassFileWithNoConfigurationFile) {
  write_password("first");
  const Config config = *Config::load({}, {{"requirepass-file", folder_ + "/pw"}});
  write_password("second");
  EXPECT_EQ(password_of(config.reloaded(warnings_)), "second");
  EXPECT_TRUE(warnings_.empty());
}

TEST_F(PasswordTest, AFlagsPasswordIsUsedAsTyped) {
  for (const std::string password :
       {"", " A ", "--MaxMemory_Policy", "-x", "--", "%%", "[a,b]", "a=b", "'a'"}) {
    const Assignments expected = {{"requirepass", password}, {"hz", "5"}};
    const std::string joined = "--RequirePass=" + password;
    EXPECT_EQ(std::get<CommandLine>(parse({"--requirepass", password.c_str(), "--hz", "5"})).flags,
              expected);
    EXPECT_EQ(std::get<CommandLine>(parse({joined.c_str(), "--hz", "5"})).flags, expected);
  }
}

TEST_F(PasswordTest, AMistakeInTheFlagsDoesNotShowIt) {
  const std::pair<std::vector<const char*>, std::string> cases[] = {
      {{"--requirepass"}, "has no value"},
      {{"--requirepass", "--check"}, "has no value"},
      {{"--requirepass", "Q", "7"}, "quote a value that has spaces"},
      {{"--requirepass Q7"}, "give the name and its value apart"},
      {{"--requirepassQ777"}, "use requirepass or requirepass-file"},
      {{"--requirepas=Q7"}, "the nearest is requirepass "},
      {{"-requirepass=Q7"}, "--name value"},
      {{"redis://:Q7@cache"}, "--name value"},
      {{"--masterauth", "Q7"}, "[[upstream]]"}};
  for (const auto& [arguments, expected] : cases) {
    testing::internal::CaptureStderr();
    EXPECT_TRUE(std::holds_alternative<int>(parse(arguments))) << arguments[0];
    expect_refusal(Error{testing::internal::GetCapturedStderr()}, expected);
  }
}

}  // namespace
}  // namespace larder::config
