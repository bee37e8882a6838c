// [[database]] tables: reading them, and the rules that hold between them.
#include "config/database.hpp"

#include <fmt/format.h>

#include "tests/config/fixture.hpp"

namespace larder::config {
namespace {

class DatabaseTest : public ConfigTest {
 protected:
  static constexpr uint64_t kMiB = 1 << 20;

  static std::string limit(int number, std::string_view size, std::string_view policy = "") {
    return fmt::format("[[database]]\nnumber = {}\nmaxmemory = '{}'\n{}", number, size,
                       policy.empty() ? "" : fmt::format("maxmemory-policy = '{}'\n", policy));
  }

  // Empty if the file is accepted.
  std::string objection(const std::string& text, uint64_t maxmemory = 256 * kMiB) {
    const Result<Config> config = load(text);
    if (!config) return config.error().message;
    const Result<> valid = check_databases(config->settings(), maxmemory);
    return valid ? "" : valid.error().message;
  }
};

TEST_F(DatabaseTest, TablesAreReadAsPeopleTypeThemAndSortedByNumber) {
  EXPECT_EQ(settings("[[Database]]\r\nNumber = '7'\r\nMaxMemory = '1.5 GiB'\r\n"
                     "maxmemory_policy = 'AllKeys_LFU'\r\n" +
                     limit(0, "2m", "volatile-ttl"))
                .databases,
            (std::vector<DatabaseLimit>{{0, 2'000'000, Policy::kVolatileTtl},
                                        {7, 1536 * kMiB, Policy::kAllKeysLfu}}));
}

TEST_F(DatabaseTest, MistakesAreNamedWithTheirRemedy) {
  const std::string one = limit(1, "1mb");
  const std::string form = "write [[database]], with two brackets";
  for (const auto& [text, expected] : std::vector<std::pair<std::string, std::string>>{
           {"[database]\nnumber = 1\nmaxmemory = '1mb'", ":1: " + form},
           {"[database.1]\nmaxmemory = '1mb'", form},
           {"[[databases]]\nnumber = 1", form},
           {"[[db1]]\nmaxmemory = '1mb'", form},
           {"[[database 1]]", form},
           {"database = 1", form},
           {"number = 1", "number belongs below a line that says [[database]]"},
           {"[[database]]\nmaxmemory = '1mb'", "has no number"},
           {"[[database]]\nnumber = 1", "has no maxmemory"},
           {"[[database]]\nnumber: 1", ":2: this line is not TOML; write it as: number = N"},
           {"[[database]]\nmaxmemory = 64mb", "write it as: maxmemory = \"64mb\""},
           {"[[database]]\nnumber = [1, 2]", ":2: number takes one string"},
           {limit(16, "1mb"), "number: \"16\" is not a whole number from 0 to 15"},
           {limit(-1, "1mb"), "is not a whole number from 0 to 15"},
           {limit(1, "64"), "is too small; give 1mb to 60gb with its unit"},
           {limit(1, "0"), "or remove the table"},
           {limit(1, "99999999999tb"), "is too large"},
           {limit(1, "25%"), "is not a size"},
           {limit(1, "1mb", "allkeys-lur"), "the nearest is allkeys-lru"},
           {one + one, ":4: database 1 has a [[database]] table already"},
           {one + "NUMBER = 2", ":4: number is already set"},
           {one + "policy = 'noeviction'", "the nearest is maxmemory-policy"},
           {one + "db = 1", "say which database it is with number"},
           {one + "url = 'redis://a'", "belongs below a line that says [[upstream]]"},
           {one + "hz = 5", ":4: hz is for the whole daemon; move it above the first [[database]]"},
           {one + "[[upstream]]\nhz = 5", "above the first [[database]] or [[upstream]]"}}) {
    EXPECT_PRED2(contains, objection(text), expected);
  }
}

TEST_F(DatabaseTest, ATableWithNoPolicyFollowsTheTopLevelOneFromEverySource) {
  const std::string tables = limit(1, "1mb") + limit(2, "1mb", "noeviction");
  const auto expect_policies = [](const Result<Config>& config, Policy inherited) {
    ASSERT_TRUE(config);
    EXPECT_EQ(policy_of(config->settings(), 0), inherited);
    EXPECT_EQ(policy_of(config->settings(), 1), inherited);
    EXPECT_EQ(policy_of(config->settings(), 2), Policy::kNoEviction);
  };
  expect_policies(load(tables, {{"maxmemory-policy", "allkeys-lrm"}}), Policy::kAllKeysLrm);
  const Result<Config> loaded = load("maxmemory-policy = 'allkeys-lru'\n" + tables);
  expect_policies(loaded, Policy::kAllKeysLru);
  const Result<Config> set = loaded->with("maxmemory-policy", "allkeys-lfu");
  expect_policies(set, Policy::kAllKeysLfu);
  expect_policies(reload(*set, "maxmemory-policy = 'allkeys-lru'\n" + tables), Policy::kAllKeysLfu);
  expect_policies(reload(*set, "maxmemory-policy = 'volatile-ttl'\n" + tables),
                  Policy::kVolatileTtl);
}

TEST_F(DatabaseTest, TheSumLeavesOneMiBUnlessEveryDatabaseHasATable) {
  const std::string two = "maxmemory = '8mb'\n" + limit(1, "3mb") + limit(2, "4mb");
  EXPECT_EQ(objection(two, 8 * kMiB), "");
  EXPECT_EQ(objection(two, 8 * kMiB - 1),
            "the [[database]] limits add up to 7mb (3mb for database 1 + 4mb for database 2) and "
            "the other databases need 1mb, but maxmemory is 8388607 bytes; lower them, or raise "
            "maxmemory to at least 8mb");
  std::string all;
  for (int number = 0; number < 16; ++number) all += limit(number, "1mb");
  EXPECT_EQ(objection(all, 16 * kMiB), "");
  EXPECT_PRED2(contains, objection(all, 15 * kMiB), "maxmemory is 15mb (it is not set)");
}

TEST_F(DatabaseTest, ExactlyThePoliciesOfDifferentFamiliesAreRefusedByName) {
  const std::map<std::string, int> families = {
      {"noeviction", 0},  {"allkeys-random", 0}, {"volatile-random", 0}, {"volatile-ttl", 0},
      {"allkeys-lru", 1}, {"volatile-lru", 1},   {"allkeys-lfu", 2},     {"volatile-lfu", 2},
      {"allkeys-lrm", 3}, {"volatile-lrm", 3},   {"allkeys-s3fifo", 4},  {"volatile-s3fifo", 4}};
  for (const auto& [first, first_family] : families) {
    for (const auto& [second, second_family] : families) {
      const std::string last = limit(2, "1mb", "noeviction") + limit(3, "1mb", second);
      const std::string with_top = objection(fmt::format("maxmemory-policy='{}'\n{}", first, last));
      const std::string with_table = objection(limit(1, "1mb", first) + last);
      if (first_family == 0 || second_family == 0 || first_family == second_family) {
        EXPECT_EQ(with_top + with_table, "");
        continue;
      }
      const std::string pair = fmt::format("{} and database 3's {} cannot run", first, second);
      EXPECT_PRED2(contains, with_top, "the top-level maxmemory-policy " + pair);
      EXPECT_PRED2(contains, with_table, "database 1's " + pair);
    }
  }
}

}  // namespace
}  // namespace larder::config
