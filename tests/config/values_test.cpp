#include "config/values.hpp"

#include <gtest/gtest.h>

#include "config/setting_table.hpp"

namespace larder::config {
namespace {

constexpr uint64_t kMebibyte = uint64_t{1} << 20;

TEST(Values, SizesAsPeopleTypeThem) {
  const std::pair<const char*, uint64_t> cases[] = {{"1gb", 1024 * kMebibyte},
                                                    {"4GB", 4096 * kMebibyte},
                                                    {"512 MiB", 512 * kMebibyte},
                                                    {"1.5gb", 1536 * kMebibyte},
                                                    {".5Gb", 512 * kMebibyte},
                                                    {" 2kb\t", 2048},
                                                    {"1k", 1000},
                                                    {"4.1g", 4100000000},
                                                    {"1048576", kMebibyte},
                                                    {"0x100000", kMebibyte},
                                                    {"0b", 0},
                                                    {"7 B", 7},
                                                    {"0.00001kb", 1},
                                                    {"1tb", kMebibyte * kMebibyte},
                                                    {"99999999999999999999gb", UINT64_MAX}};
  for (const auto& [text, bytes] : cases) {
    const auto size = parse_size(text);
    ASSERT_TRUE(size) << text;
    EXPECT_EQ(*size, bytes) << text;
  }
}

TEST(Values, DoubtfulSizesAreRefused) {
  for (const char* text : {"", "gb", ".gb", "-1", "-1gb", "1,5gb", "1,024mb", "1.2.3mb", "1.5",
                           "1 000", "1gbb", "1e3mb", "50%", "1gb 2mb"}) {
    EXPECT_FALSE(parse_size(text)) << text;
  }
}

TEST(Values, DurationsAsPeopleTypeThem) {
  using namespace std::chrono_literals;
  const std::pair<const char*, std::chrono::milliseconds> cases[] = {
      {"300", 5min},   {"5m", 5min},     {" 5 Minutes\t", 5min}, {"500MS", 500ms},    {"30s", 30s},
      {"1.5h", 90min}, {".25", 250ms},   {"2 days", 48h},        {"366d", 366 * 24h}, {"0", 0ms},
      {"0h", 0ms},     {"0.0001ms", 1ms}};
  for (const auto& [text, expected] : cases) {
    const auto duration = parse_duration(text, 0ms);
    ASSERT_TRUE(duration) << text;
    EXPECT_EQ(duration->count(), expected.count()) << text;
  }
}

TEST(Values, DoubtfulDurationsAreRefused) {
  for (const char* text : {"", "s", "-1", "-5m", "1,5s", "1.2.3s", "1h30m", "5mb", "1e3", "0x10",
                           "nan", "inf", "367d", "99999999999999999999999d"}) {
    EXPECT_FALSE(parse_duration(text, {})) << text;
  }
}

TEST(Values, ADurationBelowTheLeastIsToldTheRange) {
  constexpr std::chrono::milliseconds kLeast{100};
  EXPECT_TRUE(parse_duration("100ms", kLeast));
  const auto duration = parse_duration("99ms", kLeast);
  ASSERT_FALSE(duration);
  EXPECT_EQ(duration.error().message, "is not from 100ms to a year");
}

TEST(Values, ModesAreOctal) {
  for (const char* text : {"660", "0660", "0o660"}) EXPECT_EQ(*parse_mode(text), 0660U) << text;
  for (const char* text : {"", "680", "1660", "432", "-660", "rw"}) {
    EXPECT_FALSE(parse_mode(text)) << text;
  }
}

TEST(SettingTable, EveryPolicyHasItsName) {
  using enum Policy;
  const std::pair<const char*, Policy> cases[] = {
      {"noeviction", kNoEviction},          {"volatile-ttl", kVolatileTtl},
      {"volatile-lru", kVolatileLru},       {"volatile-random", kVolatileRandom},
      {"volatile-lfu", kVolatileLfu},       {"allkeys-random", kAllKeysRandom},
      {"allkeys-lru", kAllKeysLru},         {"allkeys-lfu", kAllKeysLfu},
      {"volatile-lrm", kVolatileLrm},       {"allkeys-lrm", kAllKeysLrm},
      {"volatile-s3fifo", kVolatileS3Fifo}, {"allkeys-s3fifo", kAllKeysS3Fifo}};
  for (const auto& [name, policy] : cases) {
    Settings settings;
    ASSERT_TRUE((*find_setting("maxmemory-policy"))->assign({name}, settings)) << name;
    EXPECT_EQ(settings.maxmemory_policy, policy);
    EXPECT_EQ(name_of(policy), name);
  }
}

TEST(SettingTable, ASecretStaysOutOfErrors) {
  Setting setting = **find_setting("hz");
  setting.secret = true;
  Settings settings;
  EXPECT_EQ(setting.assign({"swordfish"}, settings).error().message.find("swordfish"),
            std::string::npos);
  EXPECT_EQ(setting.shown("swordfish"), "(hidden)");
}

}  // namespace
}  // namespace larder::config
