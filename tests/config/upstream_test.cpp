// [[upstream]] tables. These tests only parse: none connects to anything.
#include "config/upstream.hpp"

#include <gtest/gtest.h>

#include <fstream>

#include "tests/config/fixture.hpp"

namespace larder::config {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using Cases = std::initializer_list<std::pair<std::string, std::string>>;

// Three lines.
std::string table(const std::string& url = "redis://cache", int database = 1) {
  return "[[upstream]]\ndatabase = " + std::to_string(database) + "\nurl = '" + url + "'\n";
}

std::string table_for_all(const std::string& url = "redis://cache") {
  return "[[upstream]]\ndatabase = 'All'\nurl = '" + url + "'\n";
}

class UpstreamTest : public ConfigTest {
 protected:
  Upstream upstream(const std::string& text) { return settings(text).upstreams.at(0); }

  std::string refusal(const std::string& text) {
    const auto config = load(text);
    return config ? "accepted: " + text : config.error().message;
  }

  std::string with_password_file(const std::string& content) {
    std::ofstream(folder_ + "/pw") << content;
    return table() + "password-file = 'pw'\n";
  }
};

TEST_F(UpstreamTest, OnlyDatabaseAndUrlAreNeeded) {
  EXPECT_EQ(upstream(table()), (Upstream{1, {"cache", 6379}, 0, "", "", 1s}));
}

TEST_F(UpstreamTest, EveryKeyIsReadInAnySpelling) {
  const Upstream expected{15, {"cache", 6379}, 0, "app", " a\\b ", 1500ms};
  EXPECT_EQ(upstream(table("redis://cache", 15) +
                     "user = 'app'\npassword = ' a\\b '\nmax-stale = '1.5s'"),
            expected);
  EXPECT_EQ(upstream("\xef\xbb\xbf[Upstream]\r\nMAX_STALE = 1.5\r\nDatabase = '15'\r\n"
                     "URL = ' redis://cache '\r\nUser = 'app'\r\nPassword = ' a\\b '\r\n"),
            expected);
}

TEST_F(UpstreamTest, AUrlGivesHostPortAndDatabase) {
  const std::string longest_path = '/' + std::string(106, 'a');
  const std::tuple<std::string, Endpoint, int> cases[] = {
      {"redis://cache/", {"cache", 6379}, 0},
      {"redis://cache:1/20", {"cache", 1}, 20},
      {"valkey://127.0.0.1:65535?db=3", {"127.0.0.1", 65535}, 3},
      {"REDIS://My_Cache-1.Test/?DB=3", {"my_cache-1.test", 6379}, 3},
      {"redis://[::1]", {"::1", 6379}, 0},
      {"redis://:pw@[2001:DB8::1]:7000/2", {"2001:db8::1", 7000}, 2},
      {"redis://[FE80::1%25enP1s0]", {"fe80::1%enP1s0", 6379}, 0},
      {"redis://[fe80::1%eth0]", {"fe80::1%eth0", 6379}, 0},
      {"Unix:///Run/Redis.sock", {"/Run/Redis.sock"}, 0},
      {"unix:///run/redis@/a%20b%3F?db=4", {"/run/redis@/a b?"}, 4},
      {"unix://app:pw@/run/redis@1/s", {"/run/redis@1/s"}, 0},
      {"unix://" + longest_path, {longest_path}, 0}};
  for (const auto& [url, endpoint, database] : cases) {
    const Upstream parsed = upstream(table(url));
    EXPECT_EQ(parsed.endpoint, endpoint) << url;
    EXPECT_EQ(parsed.remote_database, database) << url;
  }
}

TEST_F(UpstreamTest, AUrlGivesUserAndPassword) {
  const std::tuple<std::string, std::string, std::string> cases[] = {
      {"App:Pw", "App", "Pw"},
      {":pw", "", "pw"},
      {"a%3Ab:%40%2f%2541%00%c3%A9", "a:b", "@/%41\0é"s},
      {"app:a@b:c/d?e#f,g+h", "app", "a@b:c/d?e#f,g+h"},
      {":%zz%-1%4", "", "%zz%-1%4"}};
  for (const auto& [written, user, password] : cases) {
    for (const std::string& url : {"redis://" + written + "@cache", "unix://" + written + "@/s"}) {
      const Upstream parsed = upstream(table(url));
      EXPECT_EQ(parsed.user, user) << url;
      EXPECT_EQ(parsed.password, password) << url;
    }
  }
  EXPECT_EQ(upstream(table("redis://app@cache") + "password = 'pw'"),
            upstream(table("redis://:pw@cache") + "user = 'app'"));
}

TEST_F(UpstreamTest, AnEndpointIsShownWithoutCredentials) {
  for (const auto& [url, shown] : Cases{{"redis://app:pw@cache/1", "redis://cache:6379"},
                                        {"redis://:pw@[::1]:7000", "redis://[::1]:7000"},
                                        {"unix://:pw@/a%1b", "unix:///a\\x1b"}}) {
    EXPECT_EQ(upstream(table(url)).endpoint.shown(), shown);
  }
}

TEST_F(UpstreamTest, AUrlIsShownWithItsSchemeAndNoCredentials) {
  for (const auto& [url, shown] :
       Cases{{"valkey://app:pw@cache/1", "redis://cache:6379"},
             {"unix://:pw@/s?db=1", "unix:///s"},
             {"VALKEYS://:pw@[::1]/1", "rediss://[::1]:6379"},
             {"redis-sentinel://:pw@A, b:1/Main/2", "redis+sentinel://a:26379,b:1/Main"},
             {"rediss+sentinel://[::1],[::2]:1/7/0", "rediss+sentinel://[::1]:26379,[::2]:1/7"}}) {
    EXPECT_EQ(upstream(table(url)).shown_url(), shown);
  }
}

TEST_F(UpstreamTest, TheParserForPlainUrlsRefusesTlsAndSentinel) {
  for (const auto& [url, expected] : Cases{{"rediss://:pw@cache", "TLS"},
                                           {"VALKEYS://cache", "TLS"},
                                           {"rediss+sentinel://a/m", "TLS"},
                                           {"redis+sentinel://a/m", "the master's own url"}}) {
    const Result<RedisUrl> parsed = parse_redis_url(url);
    ASSERT_FALSE(parsed) << url;
    EXPECT_PRED2(contains, parsed.error().message, expected);
  }
}

TEST_F(UpstreamTest, ModeAndStaleIfErrorAreRead) {
  EXPECT_TRUE(upstream(table() + "mode = 'Transparent'").transparent);
  EXPECT_EQ(upstream(table() + "mode = 'COPIES'"), upstream(table()));
  EXPECT_EQ(upstream(table() + "stale_if_error = '30 days'").stale_if_error, 720h);
  EXPECT_EQ(upstream(table() + "stale-if-error = 1").stale_if_error, 1s);
  for (const std::string off : {"0", "'0s'", "'Off'", "false"}) {
    EXPECT_EQ(upstream(table() + "stale-if-error = " + off), upstream(table())) << off;
  }
}

TEST_F(UpstreamTest, AllMapsEachDatabaseToTheSameNumber) {
  const Upstream all = upstream(table_for_all("redis://cache/0"));
  EXPECT_TRUE(all.covers(0) && all.covers(15));
  EXPECT_EQ(all.remote_of(7), 7);
  const Upstream one = upstream(table("redis://cache/3"));
  EXPECT_TRUE(one.covers(1) && !one.covers(3));
  EXPECT_EQ(one.remote_of(1), 3);
}

TEST_F(UpstreamTest, TlsFilesStartAtTheConfigurationsFolder) {
  const std::string start = table("rediss://cache") + "tls-cert-file = 'c.pem'\n";
  const Upstream parsed =
      upstream(start + "tls-key-file = '/k.pem'\ntls-ca-file = 'ca.pem'\ntls-server-name = 'A.b'");
  EXPECT_TRUE(parsed.tls);
  EXPECT_EQ(parsed.tls_ca_file, folder_ + "/ca.pem");
  EXPECT_EQ(parsed.tls_cert_file, folder_ + "/c.pem");
  EXPECT_EQ(parsed.tls_key_file, "/k.pem");
  EXPECT_EQ(parsed.tls_server_name, "a.b");
  EXPECT_EQ(upstream(start).tls_key_file, folder_ + "/c.pem");
}

TEST_F(UpstreamTest, SentinelsHaveALoginOfTheirOwn) {
  std::ofstream(folder_ + "/pw") << "theirs\r\n";
  const std::string start = table("redis+sentinel://app:pw@a,b:1/Main/2") + "sentinel-user = 's'\n";
  const Upstream parsed = upstream(start + "sentinel-password-file = 'pw'");
  EXPECT_EQ(parsed, (Upstream{.database = 1,
                              .endpoint = {"a", 26379},
                              .remote_database = 2,
                              .user = "app",
                              .password = "pw",
                              .sentinels = {{"a", 26379}, {"b", 1}},
                              .sentinel_master = "Main",
                              .sentinel_user = "s",
                              .sentinel_password = "theirs"}));
  EXPECT_EQ(upstream(start + "sentinel-password = 'theirs'"), parsed);
}

TEST_F(UpstreamTest, KeysThatDoNotGoTogetherGiveCauseAndRemedy) {
  const std::string tls = table("rediss://cache");
  const std::string sentinel = table("redis+sentinel://a/m");
  for (const auto& [text, expected] :
       Cases{{table() + "tls-ca-file = 'a'", "not ask for TLS; start the url with rediss://"},
             {sentinel + "tls-server-name = 'a'", "start the url with rediss+sentinel://"},
             {tls + "tls-key-file = 'a'", "no certificate for it; add tls-cert-file"},
             {tls + "tls-ca-file = ''", "tls-ca-file is empty; give a path"},
             {tls + "tls-server-name = 'a:6379'", "with no scheme, port or *"},
             {table() + "sentinel-password = 'a'", "url is not Sentinel's; remove the key, or"},
             {sentinel + "sentinel-user = 'a'", "no password for it; add sentinel-password"},
             {sentinel + "sentinel-password = 'a'\nsentinel-password-file = 'a'", "keep one"},
             {sentinel + "sentinel-password = '$PW'", "set sentinel-password-file"},
             {sentinel + R"(sentinel-password = "a\tb")", "would not be read as typed"},
             {table_for_all("redis://cache/1"), "take that out of the url"},
             {table_for_all() + table(), ":4: database = \"all\" leaves none for another"},
             {table() + table_for_all(), ":4: database = \"all\" leaves none for another"},
             {table() + "stale-if-error = '31d'", "at most 30 days; write"},
             {table() + "stale-if-error = true", "such as \"30s\""}}) {
    EXPECT_PRED2(contains, refusal(text), expected);
  }
}

TEST_F(UpstreamTest, OtherClientsKeysAreTranslated) {
  for (const auto& [line, expected] :
       Cases{{"tls = true", "start its url with rediss://"},
             {"SSL = true", "start its url with rediss://"},
             {"ssl_ca_certs = 'a'", "go in tls-ca-file"},
             {"tls-ca-cert-file = 'a'", "go in tls-ca-file"},
             {"ssl_cert_reqs = 'none'", "always verified"},
             {"master-name = 'm'", "redis+sentinel://HOST,HOST/MASTER"},
             {"sentinels = ['a']", "redis+sentinel://HOST,HOST/MASTER"},
             {"transparent = true", "write mode = \"transparent\""},
             {"mode = 'proxy'", "write \"transparent\" for every command"},
             {"mode = transparent", "write it as: mode = '"}}) {
    EXPECT_PRED2(contains, refusal(table() + line), expected);
  }
  EXPECT_PRED2(contains, refusal("tls-cert-file = 'a'"), "own port does not speak TLS");
}

TEST_F(UpstreamTest, ABadUrlGivesCauseAndRemedyButNotItself) {
  for (const auto& [url, expected] :
       Cases{{"", "no known scheme; write redis://"},
             {":QZ@cache:6379", "no known scheme; write redis://"},
             {"http://:QZ@cache", "no known scheme; write redis://"},
             {"sentinel://:QZ@cache/m", "for Sentinel, redis+sentinel://"},
             {"redis+sentinel://:QZ@a,b", "names no master; write redis+sentinel://"},
             {"redis+sentinel://:QZ@a,b/0", "names no master; write redis+sentinel://"},
             {"redis+sentinel://a/QZ%0d%0a", "no valid name for its master; write"},
             {"redis+sentinel://a,/QZ", "no valid host; write redis+sentinel://"},
             {"redis+sentinel://a,A:26379/QZ", "a sentinel twice; give each once"},
             {"redis+sentinel://a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q/QZ", "give at most 16"},
             {"redis+sentinel://a/m/QZ", "database that is not a number; write"},
             {"redis://:QZ@", "no valid host; write"},
             {"redis://:QZ", "no valid host; write"},
             {"redis://:QZ@my cache", "no valid host; write"},
             {"redis://" + std::string(256, 'a'), "no valid host; write"},
             {"redis://app:QZ", "not from 1 to 65535; write"},
             {"redis://cache:0", "not from 1 to 65535; write"},
             {"redis://cache:65536", "not from 1 to 65535; write"},
             {"redis://[::1", "malformed IPv6 address; write"},
             {"redis://[::1]6379", "malformed IPv6 address; write"},
             {"redis://fe80::1:6379", "IPv6 address goes in brackets"},
             {"redis://a:7000,b:7001", "several hosts; give one"},
             {"redis://cache/QZ", "database that is not a number; write"},
             {"redis://cache/-1", "database that is not a number; write"},
             {"redis://cache/1?db=1", "database twice; write"},
             {"redis://cache?password=QZ", "option other than db; write"},
             {"unix:///s?db=1&password=QZ", "option other than db; write"},
             {"unix://:QZ@redis.sock", "absolute path"},
             {"unix:///a%00b", "absolute path"},
             {"unix:///" + std::string(107, 'a'), "at most 107 bytes; write"},
             {"redis://QZ@cache", "a password alone is written :PASSWORD@"}}) {
    const std::string message = refusal("hz = 5\n" + table(url));
    EXPECT_TRUE(message.starts_with(file_ + ":2: [[upstream]] ")) << message;
    EXPECT_PRED2(contains, message, expected);
    EXPECT_FALSE(contains(message.substr(file_.size()), "QZ")) << message;
  }
}

TEST_F(UpstreamTest, ABadTableGivesLineCauseAndRemedy) {
  for (const auto& [text, expected] :
       Cases{{"[[upstream]]\nurl = 'redis://cache'", ":1: [[upstream]] has no database; add"},
             {"[[upstream]]\ndatabase = 1", ":1: [[upstream]] has no url; write redis://"},
             {table("redis://cache", 16),
              ":1: [[upstream]] database is not a whole number from 0 to 15"},
             {table() + "max-stale = '19ms'", "max-stale is not from 20ms"},
             {table() + "max-stale = 0", "max-stale is not from 20ms"},
             {table() + "max-stale = 'soon'", "max-stale is not a duration; write"},
             {table() + "max-stale = 1s", ":4: this line is not TOML; write it as: max-stale = '"},
             {table() + "user = 'app'", "no password; add password or password-file"},
             {table() + "password = 007", ":4: this line is not TOML; write it as: password = '"},
             {table() + "password = 1_000", ":4: password takes a string; put it in quotes"},
             {table() + "pasword = 'pw'",
              ":4: [[upstream]] has no key \"pasword\"; the nearest is password"},
             {table() + "host = 'cache'",
              ":4: [[upstream]] has no key host; the upstream's host, port and database go in its "
              "url"},
             {table() + "password-file = ''", "password-file is empty; give a path"},
             {"upstream = 'redis://cache'", ":1: write [[upstream]] on a line of its own"},
             {"upstream:\n  - database: 1",
              ":1: this line is not TOML; write [[upstream]] on a line"},
             {"url = 'redis://cache'\n" + table(),
              ":1: url belongs below a line that says [[upstream]]"},
             {"password = 'pw'", "Larder's own is requirepass"},
             {table() + "password = 'caf\xe9'\n", "not UTF-8 text; save it as UTF-8"}}) {
    EXPECT_PRED2(contains, refusal(text), expected);
  }
}

TEST_F(UpstreamTest, NothingMayBeGivenTwice) {
  const std::string passwords = "more than one password; keep one";
  for (const auto& [text, expected] :
       Cases{{table() + table("redis://other"), ":4: database 1 has an upstream already; keep one"},
             {table() + "URL = 'redis://other'", ":4: url is already set; keep one"},
             {table() + "url = 'redis://other'", "cannot redefine existing string 'url'"},
             {table("redis://a:pw@cache") + "user = 'b'", "user in its url too; keep one"},
             {table("redis://:pw@cache") + "password = 'pw'", passwords},
             {table("redis://:pw@cache") + "password-file = 'pw'", passwords},
             {with_password_file("pw") + "password = 'pw'", passwords}}) {
    EXPECT_PRED2(contains, refusal(text), expected);
  }
  EXPECT_EQ(settings(table() + table("redis://cache", 2)).upstreams.size(), 2U);
}

TEST_F(UpstreamTest, ASettingBelowTheTableIsSentAboveIt) {
  EXPECT_EQ(refusal(table() + "\nMaxMemory = '1gb'"),
            file_ + ":5: maxmemory is for the whole daemon; move it above the first [[upstream]]");
  EXPECT_PRED2(contains, refusal(table() + "port = 6380"), "go in its url");
  EXPECT_PRED2(contains, refusal(table() + "requirepass = 'pw'"), "the upstream's is password");
}

TEST_F(UpstreamTest, APasswordFileMayBeSavedInAnyWay) {
  for (const std::string content :
       {"p é#", "p é#\n", "p é#\r\n", "p é#\r", "\xef\xbb\xbfp é#\r\n", "\np é#\n \n\n"}) {
    EXPECT_EQ(upstream(with_password_file(content)).password, "p é#") << content;
  }
  EXPECT_EQ(upstream(table() + "password-file = '" + folder_ + "/pw'").password, "p é#");
}

TEST_F(UpstreamTest, ABadPasswordFileIsNamedButNotQuoted) {
  const std::string start =
      file_ + ":1: [[upstream]] cannot use the password-file \"" + folder_ + "/pw\": ";
  EXPECT_EQ(refusal(table() + "password-file = 'pw'"), start + "No such file or directory");
  for (const auto& [content, expected] : Cases{{"", "it is empty; write"},
                                               {"\xef\xbb\xbf\r\n", "it is empty; write"},
                                               {"app\nQZ\n", "several lines; it must hold"},
                                               {"QZ \r\n", "space or tab; remove"},
                                               {"\tQZ", "space or tab; remove"},
                                               {"\xff\xfeQ\0Z\0"s, "save it as UTF-8"}}) {
    const std::string message = refusal(with_password_file(content));
    ASSERT_TRUE(message.starts_with(start)) << message;
    EXPECT_PRED2(contains, message, expected);
    EXPECT_FALSE(contains(message.substr(start.size()), "Q")) << message;
  }
}

// Even one character would be too much, so each password is made of a Q and of sevens.
TEST_F(UpstreamTest, NoMistakeOnAPasswordsLineShowsIt) {
  const std::string values[] = {"Q7",       "trueQ", "tQ",       "77777777777777777777777",
                                "0x7Q",     "7.7.7", "\"Q7",     "'Q7",
                                "\"7\"Q\"", "'7'Q'", R"("7\Q")", R"("\u7Q")",
                                "“Q7”",     "['Q7'", "'''Q7",    "\nQ7"};
  for (const std::string start :
       {"password = ", "password ", "Password: ", "\"password\" = ", "pasword = ", "password",
        "sentinel-password ", "sentinel_pasword = ", "sentinel-password = ", "requirepass = ",
        "url = redis://:", "redis://:", "upstream.password = ", "more = {password = ",
        "more = [\n{password = ", "- password: "}) {
    for (const std::string& value : values) {
      const std::string line = start + value + '\n';
      const std::string message = refusal(table() + line);
      ASSERT_TRUE(message.starts_with(file_)) << message;
      EXPECT_EQ(message.find_first_of("Q7", file_.size()), std::string::npos) << line << message;
    }
  }
}

TEST_F(UpstreamTest, APasswordFileGivenAsTheConfigurationIsNotQuoted) {
  for (const std::string password : {"Q7\n", "Q7==\n", "7+Q/7\n", "!Q7"}) {
    EXPECT_EQ(refusal(password), file_ + ":1: this line is not TOML; write it as: NAME = 'VALUE'");
  }
}

TEST_F(UpstreamTest, AReloadKeepsTheOldTablesAndAsksForARestart) {
  const std::vector<std::string> restart = {
      "[[upstream]] changed in the file; restart to apply it"};
  const Config before = *load(table());
  for (const std::string& changed :
       {table("redis://other"), table("redis://cache/1"), table("redis://cache", 2),
        table() + "max-stale = 2", table() + "password = 'pw'", table() + table("redis://cache", 2),
        ""s}) {
    const Config after = *reload(before, "hz = 20\n" + changed);
    EXPECT_EQ(warnings_, restart) << changed;
    EXPECT_EQ(after.settings().upstreams, before.settings().upstreams);
    EXPECT_EQ(after.settings().hz, 20);
    EXPECT_TRUE(reload(after, table()) && warnings_.empty());
  }

  const Config with_file = *load(with_password_file("old"));
  EXPECT_EQ(reload(with_file, with_password_file("new"))->settings().upstreams.at(0).password,
            "old");
  EXPECT_EQ(warnings_, restart);
}

TEST_F(UpstreamTest, AReloadIgnoresSpellingAndOrder) {
  const Config before = *load(table() + table("redis://cache", 2));
  ASSERT_TRUE(reload(before, table("valkey://CACHE:6379/0", 2) + table() + "max-stale = '1000ms'"));
  EXPECT_TRUE(warnings_.empty());
}

}  // namespace
}  // namespace larder::config
